//! Settings come from flags, then `RHETOR_*` variables, then a TOML file, then defaults.
//! Each is declared once, as a flag, and the other two layers are derived here.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::{Arg, Command};
use toml::{Table, Value};

use crate::text::file::read_text;

pub const HELP: &str = "A setting can also be a variable, such as RHETOR_TOP_P for --top-p, or a line of the --config file.";

/// Flags under these headings are settings. The others say what one run is to do.
const HEADINGS: [&str; 6] = ["General", "Hardware", "Limits", "Models", "Server", "Steering"];

pub fn layer(command: Command) -> Result<Command> {
    let command = each_setting(command, &|arg| {
        let variable = format!("RHETOR_{}", arg.get_id().as_str().to_uppercase());
        arg.env(variable).hide_env_values(true)
    });
    let first_pass = command.clone().ignore_errors(true).try_get_matches();
    let Some(path) =
        first_pass.ok().and_then(|matches| matches.get_one::<PathBuf>("config").cloned())
    else {
        return Ok(command);
    };
    let text = read_text(&path)?;
    let apply = || {
        // The reader's own message quotes the line, which may hold a key.
        let table = text.parse::<Table>().map_err(|error| {
            let before = &text[..error.span().map_or(0, |span| span.start)];
            anyhow!("line {}: {}", before.matches('\n').count() + 1, error.message())
        });
        table?
            .into_iter()
            .try_fold(command, |command, (key, value)| set_default(command, &key, value))
    };
    apply().with_context(|| format!("in {}", path.display()))
}

fn set_default(command: Command, key: &str, value: Value) -> Result<Command> {
    let id = key.to_lowercase().replace('-', "_");
    if id == "version" {
        ensure!(
            value == Value::Integer(1),
            "it has version {value} and this rhetor reads 1; upgrade rhetor"
        );
        return Ok(command);
    }
    let Some(setting) = find_setting(&command, &id) else {
        bail!("{key} is not a setting; they are named as in `rhetor serve --help`")
    };
    let value = match value {
        Value::String(text) => text,
        Value::Integer(_) | Value::Float(_) => value.to_string(),
        Value::Array(items) if setting.get_value_delimiter().is_some() => {
            let texts: Option<Vec<&str>> = items.iter().map(Value::as_str).collect();
            match texts.with_context(|| format!("{key} must be a list of strings"))? {
                texts if texts.is_empty() => return Ok(command),
                texts => texts.join(","),
            }
        }
        _ => bail!("{key} must be a string or a number"),
    };
    // clap panics over a default that it cannot parse, so the value is tried as a flag first.
    let flag = format!("--{}={value}", setting.get_long().unwrap_or_default());
    if let Err(error) =
        Command::new("").no_binary_name(true).arg(setting.clone()).try_get_matches_from([flag])
    {
        bail!(
            "{}",
            error
                .to_string()
                .trim_start_matches("error: ")
                .split("\n\n")
                .next()
                .unwrap_or_default()
        );
    }
    Ok(each_setting(command, &|arg| {
        if arg.get_id() == &id { arg.default_value(&value) } else { arg }
    }))
}

fn is_setting(arg: &Arg) -> bool {
    arg.get_help_heading().is_some_and(|heading| HEADINGS.contains(&heading))
}

fn find_setting<'a>(command: &'a Command, id: &str) -> Option<&'a Arg> {
    let own = command.get_arguments().find(|arg| is_setting(arg) && arg.get_id() == id);
    own.or_else(|| command.get_subcommands().find_map(|command| find_setting(command, id)))
}

fn each_setting(command: Command, change: &dyn Fn(Arg) -> Arg) -> Command {
    command
        .mut_args(|arg| if is_setting(&arg) { change(arg) } else { arg })
        .mut_subcommands(|command| each_setting(command, change))
}
