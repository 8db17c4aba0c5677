//! Calling a tool and reading a resource, with no model.

use anyhow::{Context, Result, anyhow, bail};
use serde_json::{Map, Value};

use super::{Misuse, Session};
use crate::agent::approval::{Gate, Standing};
use crate::config::cli::Call;
use crate::conversation::history::UNKNOWN_OUTCOME;
use crate::llm::schema::{self, Dialect};
use crate::mcp::Failure;
use crate::mcp::catalog::{Catalog, Entry};
use crate::mcp::content::{Shelf, decode_base64};
use crate::message::text_of;
use crate::text::{Lenient, first_line, suggestion};
use crate::ui::console::Interrupted;
use crate::ui::screen::Stream;
use crate::ui::{form, lists};

impl Session {
    /// `is_alone` is for `hobnob call`, whose output is data. In a chat it is text among other text.
    pub async fn call(&mut self, call: Call, is_alone: bool) -> Result<()> {
        self.wait_for_servers().await?;
        let (settings, catalog) = (self.settings(), self.agent.hub.catalog());
        let entry = match &call.tool {
            Some(name) => catalog.tool(name)?,
            None => self.pick_tool(&catalog).await?,
        };
        if (Gate { settings: &settings, reporter: &self.console.reporter }).standing(entry)
            == Standing::Denied
        {
            bail!("{} is forbidden by --deny.", entry.name);
        }
        let arguments = self.arguments(entry, call).await?;
        self.console.reporter.status(format!("Running {}", entry.name));
        let calling = async {
            entry.call(&arguments).await.map_err(|failure| match failure {
                Failure::Lost(reason) => {
                    anyhow!("{UNKNOWN_OUTCOME} No answer came from {}: {reason}", entry.server.name())
                }
                failure => anyhow!("{} failed: {failure}", entry.name),
            })
        };
        let result = self.console.drive(calling).await?;
        self.output(&result, is_alone, Shelf::tool_result);
        if result["isError"] == true {
            bail!("{} returned an error.", entry.name);
        }
        Ok(())
    }

    async fn pick_tool<'a>(&mut self, catalog: &'a Catalog) -> Result<&'a Entry> {
        if !self.console.reporter.attended || catalog.tools.is_empty() {
            return Err(Misuse("name a tool to call. `hobnob tools` lists them.".into()).into());
        }
        let labels: Vec<String> = catalog
            .tools
            .iter()
            .map(|entry| format!("{} {}", entry.name, first_line(entry.tool.description())))
            .collect();
        let index = self.console.ask(async |asker| asker.pick("Tool:", &labels).await).await?;
        Ok(&catalog.tools[index.ok_or(Interrupted)?])
    }

    /// With no values given, a user at a terminal is asked for every parameter, and otherwise for the missing.
    async fn arguments(&mut self, entry: &Entry, call: Call) -> Result<Value> {
        let schema = schema::adapt(entry.tool.schema(), Dialect::Full);
        let misuse = |fault: String| {
            Misuse(format!("{fault}\nUse it as: {} {}", entry.name, lists::parameters(&entry.tool)))
        };
        let is_guided = call.tool.is_none();
        let mut arguments: Map<String, Value> = call.args.unwrap_or_default();
        for (name, text) in call.values {
            let is_closed = form::fields(&schema).next().is_some()
                && schema.get("additionalProperties").is_none_or(|more| *more == false);
            let property = match schema["properties"].get(&name) {
                Some(property) => property,
                None if is_closed => {
                    let hint = suggestion(&name, form::fields(&schema).map(|field| field.name));
                    return Err(misuse(format!("there is no parameter {name}.{hint}")).into());
                }
                None => &schema["additionalProperties"],
            };
            let value = form::coerce(&text, property).map_err(|fault| misuse(format!("{name}: {fault}")))?;
            arguments.insert(name, value);
        }
        let is_bare = arguments.is_empty();
        crate::tools::mend::fill_defaults(&mut arguments, &schema);
        let is_missing = |field: &form::Field| !arguments.contains_key(field.name);
        let lacks_required = form::fields(&schema).any(|field| field.is_required && is_missing(&field));
        let asks_for_all = is_guided || (is_bare && lacks_required);
        let is_wanted = |field: &form::Field| asks_for_all || (field.is_required && is_missing(field));
        if self.console.reporter.attended && form::fields(&schema).any(|field| is_wanted(&field)) {
            let asked = self.console.ask(async |asker| form::fill(asker, &schema, is_wanted).await).await?;
            arguments.extend(asked.ok_or(Interrupted)?);
        }
        let arguments = Value::Object(arguments);
        entry.tool.check_arguments(&arguments, |_| schema.clone()).map_err(misuse)?;
        Ok(arguments)
    }

    pub async fn read(&mut self, uri: &str, server: Option<&str>, is_alone: bool) -> Result<()> {
        self.wait_for_servers().await?;
        let catalog = self.agent.hub.catalog();
        let server = catalog.reader_of(uri, server)?;
        let result = self
            .console
            .drive(async { server.read(uri).await.with_context(|| format!("cannot read {uri}")) })
            .await?;
        let wants_bytes =
            is_alone && !self.agent.settings.options.json && !self.console.screen.is_terminal(Stream::Out);
        match result["contents"].items() {
            [only] if wants_bytes && only["blob"].is_string() => {
                self.console.screen.write(
                    Stream::Out,
                    &decode_base64(&only["blob"]).context("the resource is not valid base64")?,
                );
            }
            _ => self.output(&result, is_alone, Shelf::resource),
        }
        Ok(())
    }

    fn output(
        &mut self,
        result: &Value,
        is_alone: bool,
        parts: fn(&Shelf, &Value) -> Vec<crate::message::Part>,
    ) {
        let (settings, screen) = (&self.agent.settings, &mut self.console.screen);
        if settings.options.json {
            return screen.json(result);
        }
        let text = text_of(&parts(
            &Shelf((!settings.options.no_save).then(|| settings.folders.cache.join("files"))),
            result,
        ));
        if is_alone { screen.data(&text) } else { screen.print(&text) }
    }
}
