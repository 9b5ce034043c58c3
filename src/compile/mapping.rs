//! An expression on something from outside, such as a found item or a payload. It reads no node, so it
//! can be evaluated anywhere.

use super::settings::Settings;
use crate::graph::{Access, Bound, Context};
use crate::tosca::diagnostics::Span;
use crate::tosca::expr::{EvalError, Kind, Reference, Scope, Truth};
use crate::value::{EventData, Text, Value};

pub struct Mapping {
    /// Its property, for a message.
    name: Text,
    bound: Bound,
}

/// What a mapping reads.
#[derive(Clone, Copy)]
pub struct Outside<'a> {
    pub data: Option<&'a EventData<'a>>,
    /// The value under a path such as `item:labels.zone`.
    pub local: &'a dyn Fn(&[Text]) -> Option<Value>,
}

impl Mapping {
    /// `locals` are the names that it may read, each with the keys that it has, unless it may have any.
    pub(super) fn compile(
        settings: &mut Settings<'_, '_>,
        path: &[&str],
        locals: &[(&str, &[&str])],
    ) -> Option<Self> {
        let formula = settings.expression(path)?;
        let name = Text::from(path.join("."));
        if let Kind::Read(Reference::Named(word), _) = &formula.kind
            && locals.iter().all(|it| *it.0 != *word[0])
        {
            let word = word.join(".");
            let start = locals.first().map_or("event", |it| if it.0 == "item" { "item" } else { "event" });
            settings.refuse_at(
                path,
                format!(
                    "`{name}` is an expression; write `{start}:{word}` for a value, or \"'{word}'\" for text"
                ),
            );
            return None;
        }
        let shape = |keys: &[&str]| keys.iter().map(|it| (Text::from(*it), Value::Null)).collect::<Value>();
        let locals = Some(locals.iter().map(|(name, keys)| (Text::from(*name), shape(keys))).collect());
        let formula = if path == ["when"] { formula.into_condition() } else { formula };
        let bound = settings
            .reporting_at(path, |it| it.binder.bind(&formula, &Context { locals, ..Context::default() }));
        if bound.holds(&|kind| matches!(kind, Kind::Read(access, _) if !matches!(access, Access::Local(_)))) {
            settings.refuse_at(
                path,
                format!("`{name}` can read what has come and the inputs, but no node and no clock"),
            );
        }
        Some(Self { name, bound })
    }

    /// One for each key of a property that is a map.
    pub(super) fn compile_each(
        settings: &mut Settings<'_, '_>,
        name: &str,
        locals: &[(&str, &[&str])],
    ) -> Vec<(Text, Self)> {
        let keys = settings.keys(name).into_iter();
        keys.filter_map(|key| Some((key.clone(), Self::compile(settings, &[name, &key], locals)?))).collect()
    }

    /// Null when it has none.
    pub fn value(&self, outside: Outside<'_>) -> Result<Value, String> {
        match self.bound.evaluate(&outside) {
            Ok(value) => Ok(value),
            Err(EvalError::Unset | EvalError::Pending(_)) => Ok(Value::Null),
            Err(EvalError::Invalid(_, cause)) => Err(format!("`{}`: {cause}", self.name)),
        }
    }

    /// Its value as one name, or as a list of them.
    pub fn names(&self, outside: Outside<'_>) -> Result<Vec<Text>, String> {
        let name = |value: &Value| match value {
            Value::Text(text) | Value::Plain(text) => Ok(text.clone()),
            Value::Int(_) | Value::BigInt(_) => Ok(value.to_string().into()),
            other => Err(format!("`{}` is {}, which is no name", self.name, other.described())),
        };
        match self.value(outside)? {
            Value::Null => Ok(Vec::new()),
            Value::List(items) => items.iter().map(name).collect(),
            one => Ok(vec![name(&one)?]),
        }
    }

    pub fn name(&self, outside: Outside<'_>) -> Result<Text, String> {
        match <[Text; 1]>::try_from(self.names(outside)?) {
            Ok([name]) => Ok(name),
            Err(names) if names.is_empty() => Err(format!("`{}` has no value", self.name)),
            Err(_) => Err(format!("`{}` is a list, and must be one name", self.name)),
        }
    }

    /// Unknown counts as not true.
    pub fn holds(&self, outside: Outside<'_>) -> bool {
        self.bound.judge(&outside, &mut Vec::new()) == Truth::True
    }

    pub(super) fn for_each_local(&self, visit: &mut impl FnMut(&[Text])) {
        self.bound.walk(&mut |part| {
            if let Kind::Read(Access::Local(path), _) = &part.kind {
                visit(path);
            }
        });
    }
}

impl Scope<Access> for Outside<'_> {
    fn read(&self, access: &Access, _: &[Bound], _: Span) -> Result<Value, EvalError> {
        if let Access::Local(path) = access { (self.local)(path) } else { None }.ok_or(EvalError::Unset)
    }

    fn event(&self, path: &[Text]) -> Option<Value> {
        self.data?.at(path)
    }
}
