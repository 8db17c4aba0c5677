//! From the bytes of a response to a reply, whichever way the endpoint chose to send it.

use std::io::{self, ErrorKind};
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use serde_json::Value;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::bytes::Bytes;

use super::wire::{Decoded, Decoder, Decoding, RawReply};
use super::{Delta, ModelError};
use crate::net::{MAX_EVENT as MAX_REPLY, sse};
use crate::protocol::Hint;
use crate::text::shorten;

/// How long a finished reply's usage and `[DONE]` are waited for.
const LINGER: Duration = Duration::from_secs(2);

const CUT_OFF: &str = "the reply was cut off before its end";

type ByteStream = BoxStream<'static, io::Result<Bytes>>;

/// The reply as far as it came, and the error if that is not all of it.
pub async fn read(
    body: ByteStream,
    mut decoder: Box<dyn Decoder>,
    mut show: impl FnMut(Delta),
) -> (RawReply, Result<(), ModelError>) {
    let mut output = Decoded::default();
    let outcome = feed(body, &mut *decoder, &mut output, &mut show).await;
    let reply = decoder.finish(&mut output);
    if outcome.is_ok() {
        output.deltas.into_iter().for_each(show);
    }
    (reply, outcome)
}

async fn feed(
    body: ByteStream,
    decoder: &mut dyn Decoder,
    output: &mut Decoded,
    show: &mut impl FnMut(Delta),
) -> Result<(), ModelError> {
    let mut payloads = payloads(body).await.map_err(failure)?;
    let mut deadline = None;
    while decoder.progress() != Decoding::Closed {
        let payload = if decoder.progress() == Decoding::Complete {
            let deadline = *deadline.get_or_insert_with(|| Instant::now() + LINGER);
            let Ok(Some(Ok(payload))) = timeout_at(deadline, payloads.next()).await else {
                break;
            };
            payload
        } else {
            let payload = payloads.try_next().await.map_err(failure)?;
            payload.ok_or_else(|| ModelError::transient(CUT_OFF))?
        };
        match payload.trim() {
            "" => {}
            "[DONE]" => decoder.done(),
            text => {
                for event in events_in(text)? {
                    decoder.feed(&event, output)?;
                }
            }
        }
        if output.kept_bytes > MAX_REPLY {
            return Err(failure(ErrorKind::FileTooLarge.into()));
        }
        output.deltas.drain(..).for_each(&mut *show);
    }
    // A connection is reused only once its response has been read to the end.
    tokio::spawn(timeout(LINGER, payloads.count()));
    Ok(())
}

fn events_in(payload: &str) -> Result<Vec<Value>, ModelError> {
    let not_json = || {
        format!(
            "the endpoint sent what is not JSON: {}",
            shorten(payload, 200)
        )
    };
    match serde_json::from_str(payload) {
        Ok(Value::Array(events)) => Ok(events),
        Ok(event) => Ok(vec![event]),
        // Some gateways put their comments, such as ": keepalive", in the data of an event.
        Err(_) if payload.trim_start().starts_with(':') => Ok(Vec::new()),
        Err(error) if error.is_eof() => Err(ModelError::transient(CUT_OFF)),
        Err(_) => Err(ModelError::fatal(not_json())),
    }
}

/// The data of each event, or a plain JSON body whole. The content type is often wrong, so the first
/// character decides.
async fn payloads(mut body: ByteStream) -> io::Result<BoxStream<'static, io::Result<String>>> {
    let mut start = Vec::new();
    while matches!(start.trim_ascii_start(), [] | [b'{' | b'[' | b'<', ..]) {
        let Some(chunk) = body.try_next().await? else {
            return Ok(stream::iter([Ok(String::from_utf8_lossy(&start).into_owned())]).boxed());
        };
        start.extend_from_slice(if start.is_empty() {
            chunk.trim_ascii_start()
        } else {
            &chunk
        });
        if start.len() > MAX_REPLY {
            return Err(ErrorKind::FileTooLarge.into());
        }
    }
    let events = sse::events(stream::iter([Ok(start.into())]).chain(body));
    Ok(events
        .map_ok(|event| event.data.unwrap_or_default())
        .boxed())
}

fn failure(error: io::Error) -> ModelError {
    match error.kind() {
        ErrorKind::TimedOut => {
            ModelError::fatal("the reply stalled.").with_hint(Hint::RaiseStallTimeout)
        }
        ErrorKind::FileTooLarge => {
            ModelError::fatal("the reply is larger than the limit of 16 MiB")
        }
        ErrorKind::InvalidData => ModelError::fatal(format!(
            "the response is neither JSON nor an event stream ({error})"
        )),
        _ => ModelError::transient(format!("{CUT_OFF} ({error})")),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::config::options::Api;

    const STREAMS: [(Api, &str); 3] = [
        (Api::Chat, include_str!("../../tests/fixtures/chat.sse")),
        (
            Api::Responses,
            include_str!("../../tests/fixtures/responses.sse"),
        ),
        (
            Api::Messages,
            include_str!("../../tests/fixtures/messages.sse"),
        ),
    ];

    fn decode(api: Api, pieces: Vec<Bytes>) -> (Result<RawReply, ModelError>, Vec<Delta>) {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()
            .unwrap();
        let mut shown = Vec::new();
        let body = stream::iter(pieces).map(Ok).boxed();
        let decoder = crate::llm::wire::format_of(api).decoder();
        let (reply, outcome) = runtime.block_on(read(body, decoder, |delta| shown.push(delta)));
        (outcome.map(|()| reply), shown)
    }

    #[test]
    fn each_format_gives_the_same_reply() {
        for (api, text) in STREAMS {
            let (reply, shown) = decode(api, vec![text.into()]);
            let reply = reply.unwrap();
            assert!(reply.text.ends_with("Café ☕"), "{api:?}");
            assert_eq!(
                (&*reply.calls[0].name, &*reply.calls[0].arguments),
                ("echo", r#"{"text":"é"}"#)
            );
            assert_eq!(
                (
                    reply.usage.input_tokens,
                    reply.usage.cached_tokens,
                    reply.usage.output_tokens
                ),
                (10, 4, 5)
            );
            // The chat stream has its thinking in tags, which a later step takes out.
            assert_eq!(shown[0] == Delta::Reasoning("hm".into()), api != Api::Chat);
        }
    }

    #[test]
    fn a_stream_cut_before_its_end_is_an_error() {
        for ((api, text), end) in
            STREAMS
                .into_iter()
                .zip(["\"tool_calls\"}", "response.completed", "\"stop_reason\""])
        {
            for cut in 0..text.find(end).unwrap() {
                assert!(
                    decode(api, vec![Bytes::from(&text.as_bytes()[..cut])])
                        .0
                        .is_err(),
                    "{api:?} at {cut}"
                );
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded_cases())]

        #[test]
        fn where_the_bytes_are_split_changes_nothing(
            format in 0..3_usize,
            newline in "\n|\r\n",
            sizes in prop::collection::vec(1..40_usize, 1..30),
        ) {
            let (api, text) = STREAMS[format];
            let mut rest = Bytes::from(text.replace('\n', &newline));
            let mut sizes = sizes.into_iter().cycle();
            let pieces = std::iter::from_fn(|| (!rest.is_empty()).then(|| rest.split_to(sizes.next().unwrap().min(rest.len()))));
            prop_assert_eq!(decode(api, pieces.collect()), decode(api, vec![text.into()]));
        }
    }
}
