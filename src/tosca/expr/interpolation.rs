//! Text with `{{ EXPRESSION }}` in it.

use std::fmt;

use super::Formula;
use crate::value::Text;

#[derive(Clone, Debug, Default)]
pub struct Interpolation(pub Vec<Piece>);

#[derive(Clone, Debug)]
pub enum Piece {
    Literal(Text),
    Value(Formula),
}

impl Interpolation {
    pub fn formulas(&self) -> impl Iterator<Item = &Formula> {
        self.0.iter().filter_map(|it| if let Piece::Value(formula) = it { Some(formula) } else { None })
    }

    /// `spell` gives each value as it must be written in this place. What it gives is never read again.
    pub fn render<E>(&self, mut spell: impl FnMut(&Formula) -> Result<String, E>) -> Result<String, E> {
        let mut text = String::new();
        for piece in &self.0 {
            match piece {
                Piece::Literal(literal) => text.push_str(literal),
                Piece::Value(formula) => text.push_str(&spell(formula)?),
            }
        }
        Ok(text)
    }
}

impl fmt::Display for Interpolation {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.render(|formula| Ok::<_, fmt::Error>(format!("{{{{ {formula} }}}}")))?)
    }
}
