//! One model at one endpoint, and the loop that gets a usable reply out of it.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use futures::StreamExt;
use serde_json::Value;
use url::Url;

use super::client::Client;
use super::discovery::{Discovery, Need};
use super::encoder::{Encoded, Encoder};
use super::formats::format_of;
use super::images::Suspects;
use super::refusal::amend::RefusedRequest;
use super::refusal::{Error, Kind};
use super::reply::{Reader, Reading, Reply};
use super::retry::Retries;
use super::stream;
use super::text::thinking::Opening;
use super::text::{NOW_IN_TEXT, prompt};
use super::wire::{Delta, Request, Target, ToolSpec};
use crate::body::Body;
use crate::config::endpoint::Endpoint;
use crate::config::options::ToolCalls;
use crate::config::options::Tuning;
use crate::config::profile::{CallStyle, Profile};
use crate::config::providers::OPENAI;
use crate::event::Reporter;
use crate::message::{Message, Role, Usage};
use crate::platform::Child;
use crate::sync::Locked;

/// Every amendment makes the profile stricter, so this only bounds an endpoint that refuses everything.
const MAX_AMENDMENTS: usize = 24;
/// How often a model is asked again after a reply that cannot be used.
const MAX_CORRECTIONS: usize = 3;

/// A model that can be asked. Clones share all that has been learned about it.
#[derive(Clone)]
pub struct Model(Arc<ModelState>);

struct ModelState {
    name: String,
    label: String,
    client: Client,
    /// The llama-server that we started for it, which stops when the last clone is dropped.
    server: Option<Child>,
    learned: Mutex<Learned>,
}

struct Learned {
    tuning: Tuning,
    profile: Arc<Profile>,
    /// What it has encoded holds only for this profile.
    encoder: Encoder,
    discovery: Discovery,
    suspects: Suspects,
}

/// What happens during [`Model::complete`].
pub enum Step<'a> {
    Sending {
        url: &'a Url,
        body: &'a Body,
    },
    Delta(Delta),
    /// A whole response has arrived, in the provider's own shape. It may yet be asked for again.
    Received {
        body: Value,
        usage: Usage,
    },
    Failed(&'a Error),
    /// The request goes again, at once or after a wait, and the user should know why.
    Again {
        warning: String,
    },
    /// The request goes again once the server has loaded its model.
    Loading,
}

impl Model {
    pub fn new(endpoint: Endpoint, name: &str, tuning: Tuning) -> Result<Self> {
        let is_bare = *endpoint.provider == OPENAI && *endpoint.quirks != OPENAI;
        let label = if is_bare {
            name.into()
        } else {
            format!("{}:{name}", endpoint.provider.name)
        };
        Self::labelled(label, endpoint, name, tuning, None)
    }

    /// A model that our own llama-server runs.
    pub fn local(endpoint: Endpoint, name: &str, tuning: Tuning, server: Child) -> Result<Self> {
        Self::labelled(
            format!("local:{name}"),
            endpoint,
            name,
            tuning,
            Some(server),
        )
    }

    fn labelled(
        label: String,
        endpoint: Endpoint,
        name: &str,
        tuning: Tuning,
        server: Option<Child>,
    ) -> Result<Self> {
        let mut profile = endpoint.profile(name);
        profile.window = tuning.context_tokens;
        if tuning.tool_calls == ToolCalls::Text {
            profile.tool_calls = CallStyle::Text;
        }
        let client = Client::new(endpoint, tuning.stall_timeout)?;
        let learned = Mutex::new(Learned {
            tuning,
            profile: profile.into(),
            encoder: Encoder::default(),
            discovery: Discovery::new(&client),
            suspects: Suspects::default(),
        });
        Ok(Self(Arc::new(ModelState {
            name: name.into(),
            label,
            client,
            server,
            learned,
        })))
    }

    /// The name that the endpoint knows it by.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// The name that the user would give to `--model`.
    pub fn label(&self) -> &str {
        &self.0.label
    }

    pub fn client(&self) -> &Client {
        &self.0.client
    }

    pub fn is_run_by_us(&self) -> bool {
        self.0.server.is_some()
    }

    /// The profile as it stands now.
    pub fn profile(&self) -> Arc<Profile> {
        self.learned().profile.clone()
    }

    /// Tells this model's own JSON from that of every other model and format. It is stored in the log.
    pub fn identity(&self) -> String {
        format!(
            "{} {}",
            self.label().to_lowercase(),
            self.profile().api.name()
        )
    }

    /// The system prompt as it goes out, which is with the tools' definitions where they are offered as text.
    pub fn system_as_sent(&self, system: &str, tools: &[ToolSpec]) -> String {
        prompt::system_as_sent(system, tools, &self.profile())
    }

    fn tuning(&self) -> Tuning {
        self.learned().tuning.clone()
    }

    /// Changes the reasoning effort of later requests. `None` leaves it to the endpoint.
    pub fn set_reasoning(&self, effort: Option<String>) {
        self.learned().tuning.reasoning = effort;
    }

    fn learned(&self) -> MutexGuard<'_, Learned> {
        self.0.learned.locked()
    }

    /// Asks the endpoint for the facts that a request with this need depends on, unless it has been asked.
    pub async fn inquire(&self, need: Need, reporter: &Reporter) {
        loop {
            let window = self.profile().window;
            let due = self.learned().discovery.due(need, window);
            let Some(inquiry) = due else { break };
            reporter.status(format!("Loading {}", self.label()));
            let facts = inquiry.ask(self.client(), self.name()).await;
            let mut learned = self.learned();
            learned.discovery.mark_asked(inquiry);
            learned.change_profile(|profile| {
                profile.window = profile.window.into_iter().chain(facts.window).min();
                profile.drops_tools |= facts.takes_no_tools;
            });
            if let Some(notice) = facts.notice {
                reporter.notice(notice);
            }
        }
    }

    /// Makes the profile right for a request with this need, which may mean offering tools as text.
    pub async fn discover(&self, need: Need, reporter: &Reporter) {
        self.inquire(need, reporter).await;
        let profile = self.profile();
        let would_lose_tools =
            need.has_tools && profile.drops_tools && profile.tool_calls == CallStyle::Native;
        if would_lose_tools && self.tuning().tool_calls == ToolCalls::Auto {
            self.learned()
                .change_profile(|profile| profile.tool_calls = CallStyle::Text);
            reporter.notice(format!(
                "{NOW_IN_TEXT}, because the chat template of {} has no place for them.",
                self.label()
            ));
        }
    }

    /// Sends a request until it gives a usable reply, or until nothing more can be tried.
    pub async fn complete(
        &self,
        request: Request<'_>,
        mut observe: impl FnMut(Step),
    ) -> Result<Reply, Error> {
        let mut corrected: Vec<Arc<Message>> = Vec::new();
        let mut corrections = 0;
        loop {
            let messages = if corrected.is_empty() {
                request.messages
            } else {
                &corrected
            };
            let correction = match self
                .send(
                    Request {
                        messages,
                        ..request
                    },
                    &mut observe,
                )
                .await
            {
                Ok(Reading::Usable(reply)) => return Ok(reply),
                Ok(Reading::Unusable(correction)) => correction,
                Err(error) if error.kind == Kind::BadCall => {
                    super::reply::Correction::refused_call(&error)
                }
                Err(error) => return Err(error),
            };
            corrections += 1;
            if corrections > MAX_CORRECTIONS {
                return Err(Error::fatal(correction.cause));
            }
            observe(Step::Again {
                warning: format!("Asking again, because {}", correction.cause),
            });
            // The advice is for this reply alone, so it does not enter the history.
            corrected = request.messages.to_vec();
            corrected.push(Message::from_text(Role::User, correction.advice).into());
        }
    }

    /// As [`Self::complete`], but a reply that cannot be used is an error, and is not asked for again.
    pub async fn complete_once(
        &self,
        request: Request<'_>,
        mut observe: impl FnMut(Step),
    ) -> Result<Reply, Error> {
        match self.send(request, &mut observe).await? {
            Reading::Usable(reply) => Ok(reply),
            Reading::Unusable(correction) => Err(Error::fatal(correction.cause)),
        }
    }

    /// Sends a request until the endpoint accepts it.
    async fn send(
        &self,
        request: Request<'_>,
        observe: &mut impl FnMut(Step),
    ) -> Result<Reading, Error> {
        let tuning = self.tuning();
        let mut retries = Retries::new(tuning.stall_timeout);
        let mut amendments = 0;
        loop {
            let profile = self.profile();
            let target = Target {
                name: self.name(),
                identity: &self.identity(),
                profile: &profile,
                tuning: &tuning,
                answer_schema: request
                    .answer_schema
                    .filter(|_| profile.takes_answer_schema),
                max_tokens: request.max_tokens,
                is_api_named: self.client().endpoint.api.is_some(),
            };
            let sent = self
                .learned()
                .encoder
                .encode(request, &target, format_of(profile.api));
            let mut reader = Reader::new(request.tools, &target);
            let mut error = match self.attempt(&sent, &profile, &mut reader, observe).await {
                Ok(outcome) => return Ok(outcome),
                Err(error) => error,
            };
            observe(Step::Failed(&error));
            // A second answer after half of the first would read as one.
            if reader.has_spoken() {
                return Err(error);
            }
            let refusal = RefusedRequest {
                error: &error,
                request,
                sent: &sent,
                target: &target,
            };
            let change = (amendments < MAX_AMENDMENTS)
                .then(|| self.learned().amend(&refusal))
                .flatten();
            if let Some(change) = change {
                amendments += 1;
                observe(Step::Again {
                    warning: format!("{change}, because {}", error.message),
                });
                if ToolSpec::usable(request.tools, &profile).count() > self.profile().max_tools {
                    error.kind = Kind::TooManyTools;
                    return Err(error);
                }
                continue;
            }
            let Some(wait) = retries.wait_after(&mut error) else {
                return Err(error);
            };
            observe(step_before(wait, &error));
            tokio::time::sleep(wait).await;
        }
    }

    async fn attempt(
        &self,
        sent: &Encoded,
        profile: &Profile,
        reader: &mut Reader<'_>,
        observe: &mut impl FnMut(Step),
    ) -> Result<Reading, Error> {
        let url = self.client().url(format_of(profile.api).path());
        observe(Step::Sending {
            url: &url,
            body: &sent.body,
        });
        let response = self.client().post(url, sent.body.to_json()).await?;
        let events = crate::sse::body(response).boxed();
        let decoder = format_of(profile.api).decoder();
        let show = |delta| reader.take(delta, &mut |delta| observe(Step::Delta(delta)));
        let mut raw = stream::read(events, decoder, show)
            .await
            .map_err(|mut error| {
                if error.is_unknown_path() {
                    error.hint = Some(self.client().address_hint());
                }
                error
            })?;

        let body = raw.assembled.take();
        let usage = raw.usage;
        let outcome = reader.finish(raw, &mut |delta| observe(Step::Delta(delta)));
        self.learned().note_success(sent, &body, reader.opening());
        observe(Step::Received { body, usage });
        Ok(outcome)
    }
}

fn step_before(wait: Duration, error: &Error) -> Step<'static> {
    if error.kind == Kind::Loading {
        return Step::Loading;
    }
    Step::Again {
        warning: format!("Retrying in {:.1} s: {}", wait.as_secs_f64(), error.message),
    }
}

impl Learned {
    fn change_profile<T>(&mut self, change: impl FnOnce(&mut Profile) -> T) -> T {
        let mut profile = Profile::clone(&self.profile);
        let outcome = change(&mut profile);
        if profile != *self.profile {
            self.profile = profile.into();
            self.encoder = Encoder::default();
        }
        outcome
    }

    fn amend(&mut self, refusal: &RefusedRequest) -> Option<String> {
        let mut suspects = std::mem::take(&mut self.suspects);
        let change = self.change_profile(|profile| {
            if let Kind::Overflow {
                window: Some(window),
                ..
            } = refusal.error.kind
            {
                profile.window = Some(profile.window.map_or(window, |known| known.min(window)));
            }
            refusal.amend(profile, &mut suspects)
        });
        self.suspects = suspects;
        change
    }

    fn note_success(&mut self, sent: &Encoded, response: &Value, opening: Opening) {
        self.suspects.accept(&sent.images);
        self.discovery.recognise(response);
        self.change_profile(|profile| profile.starts_in_thought = opening == Opening::InThought);
    }
}
