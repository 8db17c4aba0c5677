//! `hobnob serve time`: the tools, which have [`zones`] find a zone by its name.

mod zones;

use anyhow::{Context, Result, bail};
use jiff::tz::AmbiguousOffset;
use jiff::{Timestamp, ZonedDateTime, civil};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::CallToolResult;
use rmcp::{ServerHandler, tool, tool_handler, tool_router};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer;

#[derive(Clone)]
pub struct Time;

#[derive(Deserialize, JsonSchema)]
struct Now {
    /// IANA timezone name, such as 'America/New_York' or 'Europe/London', or 'local' for the user's own
    timezone: String,
}

#[derive(Deserialize, JsonSchema)]
struct Conversion {
    /// IANA timezone name
    source_timezone: String,
    /// HH:MM for today, or YYYY-MM-DD HH:MM
    time: String,
    /// IANA timezone name
    target_timezone: String,
}

#[tool_router]
impl Time {
    /// Tells what time it is now in a timezone.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn get_current_time(&self, Parameters(Now { timezone }): Parameters<Now>) -> CallToolResult {
        answer(zones::find(&timezone).map(|zone| report(&Timestamp::now().to_zoned_datetime(zone))))
    }

    /// Converts a given hour from one timezone to another.
    #[tool(annotations(read_only_hint = true, open_world_hint = false))]
    fn convert_time(&self, Parameters(conversion): Parameters<Conversion>) -> CallToolResult {
        answer(convert(&conversion))
    }
}

#[tool_handler(name = "hobnob-time")]
impl ServerHandler for Time {}

fn report(time: &ZonedDateTime) -> Value {
    json!({
        // Unless this comes first, a small model answers with the day alone.
        "time": time.strftime("%H:%M").to_string(),
        "timezone": time.time_zone().iana_name().unwrap_or("local"),
        "datetime": time.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string(),
        "day_of_week": time.strftime("%A").to_string(),
        "is_dst": time.time_zone().to_offset_info(time.timestamp()).dst().is_dst(),
    })
}

fn convert(conversion: &Conversion) -> Result<Value> {
    let (time, source_timezone) = (&conversion.time, &conversion.source_timezone);
    let source = zones::find(source_timezone)?;
    let target = zones::find(&conversion.target_timezone)?;
    let today = Timestamp::now().to_zoned_datetime(source.clone()).date();
    let local = read_time(time.trim(), today).with_context(|| {
        format!("'{time}' is not a time. Use HH:MM (24 hours), or YYYY-MM-DD HH:MM.")
    })?;

    let candidates = source.to_ambiguous_zoned_datetime(local);
    let offset = candidates.offset();
    if matches!(offset, AmbiguousOffset::Gap { .. }) {
        bail!("{local} does not exist in {source_timezone}: the clocks skip it.");
    }
    let from = candidates.earlier()?;
    let to = from.with_time_zone(target);
    let hours = f64::from(to.offset().seconds() - from.offset().seconds()) / 3600.0;
    let mut result = json!({"source": report(&from), "target": report(&to), "time_difference": format!("{hours:+}h")});
    if matches!(offset, AmbiguousOffset::Fold { .. }) {
        result["note"] =
            "This time occurs twice, because the clocks go back. This is the first.".into();
    }
    Ok(result)
}

/// The formats are strict, because the general parser would drop an offset without a word.
fn read_time(text: &str, today: civil::Date) -> Option<civil::DateTime> {
    let of_day = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I %p"]
        .iter()
        .find_map(|format| civil::Time::strptime(format, text).ok());
    if let Some(time) = of_day {
        return Some(today.to_datetime(time));
    }
    // With a shorter year, there is no telling the century, or even which number is the year.
    if text.find('-') != Some("YYYY".len()) {
        return None;
    }
    ["%F %H:%M", "%F %T"]
        .iter()
        .find_map(|format| civil::DateTime::strptime(format, text.replace('T', " ")).ok())
}
