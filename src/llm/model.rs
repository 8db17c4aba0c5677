//! One model at one endpoint, and the loop that gets a usable reply out of it.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use parking_lot::{Mutex, MutexGuard};
use serde_json::Value;
use url::Url;

use super::discovery::Discovery;
use super::encoder::{Encoded, Encoder};
use super::images::Suspects;
use super::refusal::amend::RefusedRequest;
use super::reply::{Reader, Reading};
use super::retry::Retries;
use super::text::thinking::Opening;
use super::text::{NOW_IN_TEXT, prompt};
use super::trial::Trial;
use super::wire::{Retry, Target, format_of};
use super::{Client, Delta, ModelError, Need, Remedy, Reply, Request, stream};
use crate::config::{Api, CallStyle, Endpoint, OPENAI, Profile, ToolCalls, Tuning};
use crate::json::Body;
use crate::net::sse;
use crate::platform::Child;
use crate::protocol::{Hint, Reporter, ToolSpec, Usage};

/// A model that can be asked. Clones are the same model in the same session.
#[derive(Clone)]
pub struct Model {
    facts: Arc<ModelFacts>,
    own: Arc<Mutex<SessionsOwn>>,
}

/// What all sessions share, with all that has been learned about the model.
struct ModelFacts {
    name: String,
    label: String,
    client: Client,
    /// The llama-server that we started for it, which stops when no session has the model any more.
    server: Option<Child>,
    learned: Mutex<Learned>,
}

struct Learned {
    /// With only the changes that a request has succeeded with.
    profile: Arc<Profile>,
    discovery: Discovery,
    /// The digests of the images that the endpoint has accepted.
    accepted_images: Arc<HashSet<String>>,
}

#[derive(Default)]
struct SessionsOwn {
    tuning: Tuning,
    /// The changes on trial while there is a [`Rebuilding`].
    rebuilding: Option<Trial>,
    encoder: Encoder,
}

/// The time in which a caller makes a request smaller until it fits. The limits that a refusal names show
/// in [`Model::profile`] meanwhile, and dropping this forgets them.
pub struct Rebuilding<'a>(&'a Model);

/// What happens during [`Model::complete`].
pub enum Step<'a> {
    Sending {
        url: &'a Url,
        body: &'a Body,
    },
    Delta(Delta),
    /// A response has arrived, or as much of one as is billed, in the provider's own shape. It may yet be asked for again.
    Received {
        body: Value,
        usage: Usage,
    },
    Failed(&'a ModelError),
    /// Whatever has come of the reply does not count, since it will be asked for again.
    Abandoned,
    /// The request goes again, at once or after a wait, and the user should know why.
    Again {
        warning: String,
    },
    /// The request goes again once the server has loaded its model.
    Loading,
}

impl Model {
    /// `server` is the llama-server that runs it, if we have started one.
    pub fn new(
        endpoint: Endpoint,
        name: &str,
        tuning: Tuning,
        server: Option<Child>,
    ) -> Result<Self> {
        let is_bare = *endpoint.provider == OPENAI && *endpoint.quirks != OPENAI;
        let label = match server {
            Some(_) => format!("local:{name}"),
            None if is_bare => name.into(),
            None => format!("{}:{name}", endpoint.provider.name),
        };
        let mut profile = endpoint.profile(name);
        profile.window = tuning.context_tokens;
        if tuning.tool_calls == ToolCalls::Text {
            profile.tool_calls = CallStyle::Text;
        }
        let client = Client::new(endpoint, tuning.stall_timeout)?;
        let learned = Mutex::new(Learned {
            profile: profile.into(),
            discovery: Discovery::new(&client),
            accepted_images: Arc::default(),
        });
        let facts = ModelFacts {
            name: name.into(),
            label,
            client,
            server,
            learned,
        };
        Ok(Self::over(facts.into(), tuning))
    }

    fn over(facts: Arc<ModelFacts>, tuning: Tuning) -> Self {
        let own = Arc::<Mutex<SessionsOwn>>::default();
        own.lock().tuning = tuning;
        Self { facts, own }
    }

    /// The same model with an encoder of its own, so that two conversations do not spoil each other's.
    pub fn for_another_session(&self) -> Self {
        Self::over(self.facts.clone(), self.tuning())
    }

    /// The name that the endpoint knows it by.
    pub fn name(&self) -> &str {
        &self.facts.name
    }

    /// The name by which the user would choose it.
    pub fn label(&self) -> &str {
        &self.facts.label
    }

    pub fn client(&self) -> &Client {
        &self.facts.client
    }

    pub fn is_run_by_us(&self) -> bool {
        self.facts.server.is_some()
    }

    /// The profile as it stands now.
    pub fn profile(&self) -> Arc<Profile> {
        let profile = self.learned().profile.clone();
        match &self.own.lock().rebuilding {
            Some(trial) => trial.applied_to(profile),
            None => profile,
        }
    }

    /// For a caller that answers [`Remedy::Overflow`] and [`Remedy::TooManyTools`] with another request.
    pub fn rebuilding(&self) -> Rebuilding<'_> {
        self.own.lock().rebuilding = Some(Trial::default());
        Rebuilding(self)
    }

    /// Tells this model's own JSON from that of every other model and format. It is stored in the log.
    pub fn identity(&self) -> String {
        self.identity_in(self.profile().api)
    }

    fn identity_in(&self, api: Api) -> String {
        format!("{} {}", self.label().to_lowercase(), api.name())
    }

    /// The system prompt as it goes out, which is with the tools' definitions where they are offered as text.
    pub fn system_as_sent(&self, system: &str, tools: &[ToolSpec]) -> String {
        prompt::system_as_sent(system, tools, &self.profile())
    }

    pub fn tuning(&self) -> Tuning {
        self.own.lock().tuning.clone()
    }

    /// Changes the reasoning effort of later requests. `None` leaves it to the endpoint.
    pub fn set_reasoning(&self, effort: Option<String>) {
        self.own.lock().tuning.reasoning = effort;
    }

    fn learned(&self) -> MutexGuard<'_, Learned> {
        self.facts.learned.lock()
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
            let profile = learned.profile_mut();
            profile.window = profile.window.into_iter().chain(facts.window).min();
            profile.drops_tools |= facts.takes_no_tools;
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
            self.learned().profile_mut().tool_calls = CallStyle::Text;
            let model = self.label();
            reporter.notice(format!(
                "{NOW_IN_TEXT}, because the chat template of {model} has no place for them."
            ));
        }
    }

    /// As [`Self::complete`], but a reply that cannot be used is an error, and is not asked for again.
    pub async fn complete_once(
        &self,
        request: Request<'_>,
        mut observe: impl FnMut(Step),
    ) -> Result<Reply, ModelError> {
        let reading = self.send(request, &mut observe).await?;
        reading.map_err(|correction| ModelError::new(Remedy::BadCall, correction.cause))
    }

    /// Sends a request until the endpoint accepts it.
    pub(super) async fn send(
        &self,
        request: Request<'_>,
        observe: &mut impl FnMut(Step),
    ) -> Result<Reading, ModelError> {
        let stall_timeout = self.tuning().stall_timeout;
        let mut retries = Retries::new(stall_timeout);
        let mut trial = Trial::default();
        let mut suspects = Suspects::new(self.learned().accepted_images.clone());
        loop {
            let profile = trial.applied_to(self.profile());
            let tuning = profile.accepted(self.tuning());
            let identity = self.identity_in(profile.api);
            let mut target = Target::new(self.name(), &identity, &profile, &tuning);
            target.max_tokens = request.max_tokens;
            target.conversation = request.conversation;
            target.is_api_named = self.client().endpoint.api.is_some();
            let demand = self.demand(request, &profile);
            target.requires_call = demand == Some(Demand::NativeCall);
            if profile.takes_answer_schema {
                target.answer_schema = match &demand {
                    Some(Demand::JsonCall(schema)) => Some(schema),
                    _ => request.answer_schema,
                };
            }
            let sent = self.own.lock().encoder.encode(request, &target);
            let mut reader = Reader::new(request, &target);
            let mut error = match self.attempt(&sent, &profile, &mut reader, observe).await {
                Ok(outcome) => {
                    trial.keep(self.learned().profile_mut());
                    return Ok(outcome);
                }
                Err(error) => error,
            };
            observe(Step::Failed(&error));
            // What is enforced for one reply says nothing of the form that later requests need.
            let is_about_form = !matches!(
                error.kind,
                Remedy::Transient { wait: Some(_) } | Remedy::BadCall
            );
            if demand.is_some() && is_about_form {
                error.kind = Remedy::Refused;
                return Err(error);
            }
            let has_broken_off = matches!(error.kind, Remedy::Transient { .. });
            if reader.has_spoken() && !has_broken_off {
                return Err(error);
            }
            let confirmed = retries.confirmed(&error);
            let refusal = RefusedRequest {
                error: confirmed.as_ref().unwrap_or(&error),
                request,
                sent: &sent,
                target: &target,
            };
            if let Some(warning) = trial.amend(&refusal, &mut suspects) {
                observe(Step::Abandoned);
                observe(Step::Again { warning });
                if sent.body.pieces("tools").len() > trial.applied_to(self.profile()).max_tools {
                    error.kind = Remedy::TooManyTools;
                    self.hand_over(trial);
                    return Err(error);
                }
                retries = Retries::new(stall_timeout);
                continue;
            }
            if matches!(refusal.error.kind, Remedy::Overflow { .. }) {
                self.hand_over(trial);
                return Err(confirmed.unwrap_or(error));
            }
            let Some(wait) = retries.wait_after(&mut error) else {
                return Err(error);
            };
            observe(Step::Abandoned);
            let warning = format!("Retrying in {:.1} s: {}", wait.as_secs_f64(), error.message);
            observe(match error.kind {
                Remedy::Loading => Step::Loading,
                _ => Step::Again { warning },
            });
            tokio::time::sleep(wait).await;
        }
    }

    /// Keeps the changes on trial for a caller that will rebuild the request, if there is one.
    fn hand_over(&self, trial: Trial) {
        if let Some(rebuilding) = &mut self.own.lock().rebuilding {
            rebuilding.append(trial);
        }
    }

    fn demand(&self, request: Request, profile: &Profile) -> Option<Demand> {
        let Retry::MustCall(name) = request.retry? else {
            return None;
        };
        let can_be_native = !self.learned().discovery.ignores_tool_choice();
        if profile.tool_calls == CallStyle::Native && can_be_native {
            return Some(Demand::NativeCall);
        }
        let tool = request.tools.iter().find(|tool| tool.name == name)?;
        Some(Demand::JsonCall(tool.call_schema()))
    }

    async fn attempt(
        &self,
        sent: &Encoded,
        profile: &Profile,
        reader: &mut Reader<'_>,
        observe: &mut impl FnMut(Step),
    ) -> Result<Reading, ModelError> {
        let (client, format) = (self.client(), format_of(profile.api));
        let (url, body) = (&client.url(format.path()), &sent.body);
        observe(Step::Sending { url, body });
        let response = client.post(url.clone(), body.to_json()).await?;
        let events = sse::body_until_stalled(response, client.stall_timeout).boxed();
        let show = |delta| reader.take(delta, &mut |delta| observe(Step::Delta(delta)));
        let (mut raw, outcome) = stream::read(events, format.decoder(), show).await;
        let (body, usage) = (raw.assembled.take(), raw.usage);
        if let Err(error) = outcome {
            // A provider bills what it has counted, even if the reply then broke off.
            if usage != Usage::default() {
                observe(Step::Received { body, usage });
            }
            return Err(match error.is_unknown_path() {
                true => error.with_hint(Hint::Advice(client.address_hint())),
                false => error,
            });
        }
        let outcome = reader.finish(raw, &mut |delta| observe(Step::Delta(delta)));
        self.learned().note_success(sent, &body, reader.opening());
        observe(Step::Received { body, usage });
        Ok(outcome)
    }
}

/// How an endpoint is asked to let the model do nothing but make a call.
#[derive(PartialEq)]
enum Demand {
    NativeCall,
    /// By holding the reply's text to this schema.
    JsonCall(Value),
}

impl Rebuilding<'_> {
    /// Keeps the limits that the request for `reply` was made to fit.
    pub fn succeeded(self, reply: Reply) -> Reply {
        let trial = self.0.own.lock().rebuilding.take().unwrap_or_default();
        trial.keep(self.0.learned().profile_mut());
        reply
    }
}

impl Drop for Rebuilding<'_> {
    fn drop(&mut self) {
        self.0.own.lock().rebuilding = None;
    }
}

impl Learned {
    fn profile_mut(&mut self) -> &mut Profile {
        Arc::make_mut(&mut self.profile)
    }

    fn note_success(&mut self, sent: &Encoded, response: &Value, opening: Opening) {
        let digests = sent.images.iter().map(|image| image.digest.clone());
        Arc::make_mut(&mut self.accepted_images).extend(digests);
        self.discovery.recognise(response);
        self.profile_mut().starts_in_thought = opening == Opening::InThought;
    }
}
