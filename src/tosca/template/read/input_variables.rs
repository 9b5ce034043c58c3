//! The inputs that the environment gives.

use std::sync::Arc;

use super::Reader;
use super::shapes::Named;
use crate::tosca::diagnostics::{Problems, Span};
use crate::tosca::template::environment::{FILE_SUFFIX, Given, input_variables, variable_of};
use crate::tosca::yaml;
use crate::value::{Text, TypeId, Value};

/// So many earlier values of sensitive inputs stay masked.
const MOST_FORMER_SECRETS: usize = 256;

impl Reader<'_> {
    /// Records in a new template's bundle whether the environment gives the input.
    pub(super) fn look_in_environment(
        &mut self,
        input: Named<'_>,
        all: &[Named<'_>],
        is_sensitive: bool,
        is_in_file: bool,
    ) {
        let Some(sources) = self.files.sources.as_ref().filter(|it| it.has_kept_inputs || !is_in_file) else {
            return;
        };
        let earlier = sources.environment.get(input.name).cloned();
        let others = all.iter().map(|it| &**it.name).filter(|it| *it != &**input.name);
        let found = Given::find(input.name, others).and_then(|given| match given {
            None => Ok(earlier),
            // A mark that is taken off does not make it fit to store.
            Some(_) if is_sensitive || earlier == Some(None) => Ok(Some(None)),
            Some(given) => given.read().map(|text| Some(Some(text.into()))),
        });
        match found {
            Ok(value) => self.files.bundle.environment.extend(value.map(|it| (input.name.clone(), it))),
            Err(cause) => self.problems.error(input.span, cause),
        }
    }

    /// `None` for a secret, unless the template is to run.
    pub(super) fn value_from_environment(
        &mut self,
        input: Named<'_>,
        stored: Option<Text>,
        ty: TypeId,
        is_sensitive: bool,
    ) -> Option<Value> {
        let is_unstored = stored.is_none();
        let text = stored.or_else(|| self.read_secret(input))?;
        let fitter = self.service.types.fitter();
        let word = if is_sensitive && ty == TypeId::ANY { Value::Text } else { Value::Plain };
        let as_yaml = || {
            yaml::parse(&text, 0, &mut Problems::default()).map(|it| it.to_value()).filter(|it| !it.is_null())
        };
        let fitted = fitter
            .fit_or_say(&word(text.clone()), ty)
            .or_else(|cause| fitter.fit_or_say(&as_yaml().ok_or(cause)?, ty));
        let value = fitted.map_err(|cause| {
            let cause = if is_sensitive {
                "it does not fit the input's type or constraints".to_owned()
            } else {
                cause
            };
            self.problems.error(input.span, format!("{}: {cause}", variable_of(input.name)));
        });
        for secrets in
            [(is_sensitive, &mut self.service.secrets), (is_unstored, &mut self.service.unstored_secrets)]
                .into_iter()
                .filter(|it| it.0)
        {
            value.iter().chain([&Value::Plain(text.clone())]).for_each(|it| Arc::make_mut(secrets.1).add(it));
        }
        value.ok()
    }

    fn read_secret(&mut self, input: Named<'_>) -> Option<Text> {
        if !self.files.reads_secrets {
            self.service.lacks_secrets = true;
            return None;
        }
        let variable = variable_of(input.name);
        let lacking = || {
            format!(
                "this process lacks the secret `{}`; set {variable} or {variable}{FILE_SUFFIX}",
                input.name
            )
        };
        let read = Given::find(input.name, std::iter::empty())
            .and_then(|it| it.ok_or_else(lacking))
            .and_then(|given| {
                let text = given.read()?;
                if let Given::File(file) = given {
                    self.files.secret_files.push((file, text.clone()));
                }
                Ok(text.into())
            });
        read.map_err(|cause| self.problems.error(input.span, cause)).ok()
    }

    /// With a slip in its name, the input would silently keep its default.
    pub(super) fn report_unused_variables(&mut self, span: Span) {
        let known: Vec<String> = self.service.inputs.keys().map(|it| variable_of(it)).collect();
        for (name, _) in input_variables().filter(|_| self.files.sources.is_some()) {
            let name = name.to_string_lossy().to_uppercase();
            if !known.iter().any(|it| *it == name || name.strip_suffix(FILE_SUFFIX) == Some(it)) {
                let hint = self.problems.suggest(&name, &known);
                self.problems.warning(span, format!("{name} is for no input of this template{hint}"));
            }
        }
    }

    /// Follows the inputs. What was sensitive once stays masked.
    pub(super) fn keep_former_secrets(&mut self) {
        if let Some(sources) = &self.files.sources {
            let present = self.service.stored_secrets();
            let former: Vec<&Text> =
                sources.earlier_secrets.iter().filter(|it| !present.contains(it)).collect();
            self.files.bundle.former_secrets =
                former[former.len().saturating_sub(MOST_FORMER_SECRETS)..].iter().copied().cloned().collect();
        }
        for text in &self.files.bundle.former_secrets {
            Arc::make_mut(&mut self.service.secrets).add(&Value::Text(text.clone()));
        }
    }
}
