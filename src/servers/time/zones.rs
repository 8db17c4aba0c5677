//! Finding a time zone by its name, and putting right a name that is no zone's.

use anyhow::{Result, bail};
use jiff::tz::TimeZone;

use crate::text::prefix;

/// Each line has a zone, and then large cities and countries that are in it and that no zone is named after.
const PLACES: &str = include_str!("places.txt");
/// Less alike than this, the nearest name is another city, as Dubai is for Mumbai.
const SLIP: f64 = 0.9;

/// The zone with this IANA name, or the user's own for `local`.
///
/// A city's name is only answered with a suggestion, since two cities may share it.
pub fn find(given: &str) -> Result<TimeZone> {
    let name = given.trim().replace(' ', "_");
    if name.eq_ignore_ascii_case("local") {
        return Ok(TimeZone::system());
    }
    if let Ok(zone) = TimeZone::get(&name)
        && !zone.is_unknown()
    {
        return Ok(zone);
    }
    match nearest(&last_part(given)) {
        Some((place, zone)) => bail!(
            "Unknown timezone '{given}'. The IANA name for {place} is {zone}. Call again with that."
        ),
        None => bail!(
            "Unknown timezone '{given}'. Call again with an IANA name. It has the form Area/City, \
            with the largest city that keeps the same time."
        ),
    }
}

/// The known place whose name is most like `wanted`, with its zone.
fn nearest(wanted: &str) -> Option<(String, String)> {
    let wanted = prefix(wanted, 60).to_lowercase();
    let zones = jiff::tz::db().available().map(|zone| zone.to_string());
    let namesakes = zones.map(|zone| (last_part(&zone), zone));
    let rated = namesakes.chain(places()).map(|(place, zone)| {
        let similarity = strsim::jaro_winkler(&wanted, &place.to_lowercase());
        (similarity, (place, zone))
    });
    rated
        .filter(|(similarity, _)| *similarity >= SLIP)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, found)| found)
}

fn places() -> impl Iterator<Item = (String, String)> {
    let rows = PLACES.lines().filter_map(|line| line.split_once(": "));
    rows.flat_map(|(zone, places)| places.split(", ").map(|place| (place.into(), zone.into())))
}

fn last_part(name: &str) -> String {
    let part = name.rsplit('/').next().unwrap_or(name);
    part.trim().replace('_', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_place_leads_to_a_real_zone() {
        assert!(PLACES.lines().all(|line| line.contains(": ")));
        for (place, zone) in places() {
            assert!(TimeZone::get(&zone).is_ok(), "{place}: {zone}");
        }
    }

    #[test]
    fn a_name_that_is_no_zone_is_put_right_or_gets_no_suggestion() {
        for (given, words) in [
            ("Osaka", "is Asia/Tokyo."),
            ("America/San_Francisco", "is America/Los_Angeles."),
            ("Europe/Cairo", "is Africa/Cairo."),
            ("Mars/Olympus", "has the form Area/City"),
        ] {
            let error = find(given).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
