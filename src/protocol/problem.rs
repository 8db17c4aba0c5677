//! What went wrong, and what the user can do about it.

/// The user stopped the work, with Ctrl-C or by giving no answer.
#[derive(Debug, thiserror::Error)]
#[error("cancelled")]
pub struct Cancelled;

/// An error or a warning. As text it is only its cause, since each front end words the hint for itself.
#[derive(Clone, Debug, Default, PartialEq, thiserror::Error)]
#[error("{cause}")]
pub struct Problem {
    pub kind: ProblemKind,
    pub cause: String,
    pub hint: Option<Hint>,
}

/// The problems that a front end treats apart from the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ProblemKind {
    #[default]
    Other,
    /// A fault in how something was asked for.
    Misuse,
    /// What a folder's files ask for, when nobody is there to consent. It has to be shown unmasked, since those
    /// files could otherwise hide their command by calling it a secret.
    Untrusted,
    NoModel,
    RefusedKey,
}

/// A way out of a problem.
#[derive(Clone, Debug, PartialEq)]
pub enum Hint {
    /// Words that hold in any front end.
    Advice(String),
    /// Approve this pattern in advance.
    Allow(String),
    AllowAll,
    CheckBaseUrl {
        variable: &'static str,
    },
    CheckDenials,
    ChooseAgent,
    ChooseModel,
    ChooseServer,
    GiveRoots,
    GiveServer,
    ImportFile,
    ListConversations,
    ListPrompts,
    WriteSnapshot,
    ListTools,
    LogIn(String),
    LogOut,
    MakeRecording,
    NameConfig,
    NameSystemPrompt,
    RaiseMaxSteps,
    RaiseMaxTokens,
    RaiseStallTimeout,
    ReadTrace,
    Restart(String),
    /// Go on with the conversation that has this id.
    Resume(String),
    SetUpModel,
    /// Go on with another model, which may be named.
    SwitchModel(Option<String>),
    Trust,
    Undo,
    WriteStarters,
}

impl Hint {
    /// The problem that has this cause, and this way out.
    pub fn after(self, cause: impl Into<Problem>) -> Problem {
        Problem {
            hint: Some(self),
            ..cause.into()
        }
    }
}

impl Problem {
    pub fn misuse(cause: impl Into<Self>) -> Self {
        cause.into().of_kind(ProblemKind::Misuse)
    }

    pub fn of_kind(self, kind: ProblemKind) -> Self {
        Self { kind, ..self }
    }

    /// The same problem, with words before its cause.
    pub fn behind(mut self, lead: impl AsRef<str>) -> Self {
        self.cause.insert_str(0, lead.as_ref());
        self
    }

    /// All the words of an error, with the kind and the hint of any problem in it.
    pub fn of(error: &anyhow::Error) -> Self {
        let inner: Self = error.downcast_ref().cloned().unwrap_or_default();
        Self {
            cause: format!("{error:#}"),
            ..inner
        }
    }
}

impl From<anyhow::Error> for Problem {
    fn from(error: anyhow::Error) -> Self {
        Self::of(&error)
    }
}

impl From<String> for Problem {
    fn from(cause: String) -> Self {
        Self {
            cause,
            ..Self::default()
        }
    }
}

impl From<&str> for Problem {
    fn from(cause: &str) -> Self {
        cause.to_owned().into()
    }
}
