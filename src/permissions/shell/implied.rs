//! What a command may do beyond what the command table says. Only deny and ask rules apply to these actions.

use super::command::Simple;
use super::equivalents::{EQUIVALENTS, FileWriter, WrittenOperands};
use super::options::{Arguments, possible_starts};
use super::spelling::Spellings;
use super::table::lookup;
use super::word::Word;
use super::{Nature, Touch, Use, Walker};
use crate::permissions::wildcard::fold_case;

impl Walker<'_> {
    /// Walks the command again under its case-folded name, since `RM` runs `rm` on a case-insensitive file system.
    pub(super) fn walk_folded_program(&mut self, name: &str, simple: &Simple) {
        let folded = fold_case(name);
        if folded != name && fold_case(&folded) == folded {
            let mut guess = Simple { guessed: true, ..simple.clone() };
            guess.words[0] = Word::plain(&folded);
            self.apart(|walker| walker.inner(guess.clone()));
        }
    }

    /// Records the files that a command such as `git rm` or `perl -pi` writes.
    pub(super) fn record_implied_writes(&mut self, name: &str, simple: &Simple, args: &[Word]) {
        let mut program = EQUIVALENTS.canonicalize_program(name);
        let mut args = args;
        if let [option, module, rest @ ..] = args
            && option.is("-m")
            && EQUIVALENTS.is_interpreter(name)
        {
            program = module.literal().unwrap_or_default().into();
            args = rest;
        }
        let mut starts = std::iter::once(0).chain(possible_starts(args, 0));
        let Some((writer, args)) = starts.find_map(|start| lookup(&EQUIVALENTS.writers, &program, &args[start..]))
        else {
            return;
        };
        let touches = self.find_written_files(writer, args);
        if !touches.is_empty() {
            let guess = Simple { guessed: true, ..simple.clone() };
            self.record(&guess, Spellings::default(), Nature::Guess, touches, None);
        }
    }

    fn find_written_files(&self, writer: &FileWriter, args: &[Word]) -> Vec<Touch> {
        let split = Arguments::split(args, &writer.outputs);
        let has_any = |options: &[String]| {
            // `-delete` is one option, and not a cluster that contains `-d`.
            let (single_dash, others): (Vec<_>, Vec<_>) =
                options.iter().partition(|option| option.len() > 2 && !option.starts_with("--"));
            split.may_have(&others) || single_dash.iter().any(|option| split.options.contains(&option.as_str()))
        };
        let is_exempt = has_any(&writer.unless) && !has_any(&writer.despite);
        if is_exempt || writer.when.as_deref().is_some_and(|options| !has_any(options)) {
            return Vec::new();
        }
        let operands = match writer.operands {
            WrittenOperands::All => &split.operands[..],
            WrittenOperands::First => &split.operands[..split.operands.len().min(1)],
            WrittenOperands::Last => &split.operands[split.operands.len().saturating_sub(1)..],
            WrittenOperands::None => &[],
        };
        let mut touches = Vec::new();
        for operand in operands {
            // An operand can also be a script, a revision or an option's value, which names nothing on disk.
            let has_directory = operand.text.contains('/');
            let may_be_file = |touch: &Touch| match &touch.place {
                Some(place) => place.exists || (has_directory && place.real.parent().is_some_and(|dir| dir.is_dir())),
                None => writer.recursive || operand.values().is_some(),
            };
            let is_recursive = writer.recursive || writer.tracked;
            for mut touch in self.touches(operand, Use::Write, is_recursive).into_iter().filter(may_be_file) {
                if let Some(reach) = &mut touch.below {
                    reach.skips_ignored = writer.tracked;
                }
                // `Edit(migrations/**)` matches the entries of the directory, and not the directory itself.
                if let Some(directory) = touch.place.as_ref().filter(|place| place.is_dir) {
                    touches.push(self.touch(&directory.named.join("*"), Use::Write, false));
                }
                touches.push(touch);
            }
        }
        for output in find_output_values(&writer.outputs, args) {
            if !["", "-"].contains(&output) && !output.starts_with("/dev/") {
                touches.extend(self.touches(&Word::plain(output), Use::Write, false));
            }
        }
        touches
    }
}

/// Returns the values of `options`, whether they follow a space, an `=` or the letter itself.
fn find_output_values<'w>(options: &[String], args: &'w [Word]) -> Vec<&'w str> {
    let mut values = Vec::new();
    for (index, word) in args.iter().enumerate() {
        let Some(text) = word.literal() else { continue };
        for option in options {
            let ends_cluster =
                option.len() == 2 && text.starts_with('-') && !text.starts_with("--") && text.ends_with(&option[1..]);
            if text == option || ends_cluster {
                values.extend(args.get(index + 1).and_then(Word::literal));
            } else if let Some(attached) = text.strip_prefix(option.as_str()) {
                let is_long = option.starts_with("--");
                values.extend(if is_long { attached.strip_prefix('=') } else { Some(attached) });
            }
        }
    }
    values
}
