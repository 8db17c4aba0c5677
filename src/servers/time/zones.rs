//! Finding a time zone by its name, and putting right a name that is no zone's.

use anyhow::{Result, bail};
use jiff::tz::TimeZone;

use crate::text::prefix;

/// Each line has a zone, and then large cities and countries that are in it and that no zone is named after.
const PLACES: &str = include_str!("places.txt");
/// A shorter name that is one letter off is another place, as Iran is for Iraq.
const SHORTEST_WITH_SLIP: usize = 6;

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
    match fixed_offset(&name).or_else(|| nearest(&last_part(given))) {
        Some((place, zone)) => bail!(
            "Unknown timezone '{given}'. The IANA name for {place} is {zone}. Call again with that."
        ),
        None => bail!(
            "Unknown timezone '{given}'. Call again with an IANA name. It has the form Area/City, \
            with the largest city that keeps the same time."
        ),
    }
}

/// The zone for `UTC+2` or `GMT-5`. The names of such zones have the opposite sign.
fn fixed_offset(name: &str) -> Option<(String, String)> {
    let name = name.to_uppercase();
    let offset = name.strip_prefix("UTC").or(name.strip_prefix("GMT"))?;
    let hours: i8 = offset.trim_end_matches(":00").parse().ok()?;
    let zone = format!("Etc/GMT{:+}", -i16::from(hours));
    TimeZone::get(&zone).is_ok().then_some((name, zone))
}

/// The known place of this name, or of one that differs by a single slip, with its zone.
fn nearest(wanted: &str) -> Option<(String, String)> {
    let wanted = prefix(wanted, 60).to_lowercase();
    let slips = usize::from(wanted.len() >= SHORTEST_WITH_SLIP);
    let zones = jiff::tz::db().available().map(|zone| zone.to_string());
    let namesakes = zones
        .filter(|zone| !zone.contains(|c: char| c.is_ascii_digit()))
        .map(|zone| (last_part(&zone), zone));
    let rated = namesakes.chain(places()).map(|(place, zone)| {
        let distance = strsim::damerau_levenshtein(&wanted, &place.to_lowercase());
        (distance, (place, zone))
    });
    let (distance, found) = rated.min()?;
    (distance <= slips).then_some(found)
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
            ("GMT+2", "is Etc/GMT-2."),
            ("Australia", "has the form Area/City"),
            ("Portland", "has the form Area/City"),
            ("Mars/Olympus", "has the form Area/City"),
        ] {
            let error = find(given).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
