//! What a client shows around the transcript: the mode, the model and the effort, which it can set, and the
//! plan, the menu of commands and the use of the window. The core's `Status` has them all, and the client
//! gets an update for each that differs from what it was told last.

use std::collections::BTreeMap;

use agent_client_protocol::Error;
use agent_client_protocol::v1::schema::{
    AvailableCommand, AvailableCommandInput, AvailableCommandsUpdate, ConfigOptionUpdate, Cost,
    CurrentModeUpdate, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, SessionConfigOption,
    SessionConfigOptionCategory as Category, SessionConfigSelectOption, SessionMode,
    SessionModeState, SessionUpdate, UnstructuredCommandInput, UsageUpdate,
};

use super::errors::invalid;
use super::markdown::plain;
use crate::protocol::slash::{self, split};
use crate::protocol::{Command, Mode, ModelChoices, Status, StepStatus, TotalCost, USUAL_EFFORT};

pub const MODE: &str = "mode";
const MODEL: &str = "model";
const EFFORT: &str = "effort";

pub struct Change {
    pub option: String,
    pub value: String,
}

#[derive(Default)]
pub struct Options {
    pub status: Status,
    pub choices: ModelChoices,
    /// By option, the values that the client has set and the core has yet to take. The client sees these meanwhile.
    wanted: BTreeMap<String, String>,
    /// Each kind of update, as the client has it.
    told: Told,
}

#[derive(Default)]
struct Told {
    mode: Option<SessionUpdate>,
    options: Option<SessionUpdate>,
    commands: Option<SessionUpdate>,
    plan: Option<SessionUpdate>,
    usage: Option<SessionUpdate>,
}

impl Options {
    /// Says whether the model is another now, so that `choices` is out of date.
    pub fn take_status(&mut self, status: Status) -> bool {
        self.wanted.remove(MODE);
        std::mem::replace(&mut self.status, status).model != self.status.model
    }

    /// The core has done all that it was asked, so its status is the truth.
    pub fn settle(&mut self) {
        self.wanted.clear();
    }

    /// The command that makes a change. Any model can be named, since a server's list may lack some.
    pub fn want(&mut self, Change { option, value }: Change) -> Result<Command, Error> {
        let is_level = self.choices.efforts.contains(&value);
        let command = match (&*option, Mode::named(&value)) {
            (MODE, Some(mode)) => Command::SetMode(mode),
            (MODEL, _) if !value.trim().is_empty() => Command::Model(value.clone()),
            (EFFORT, _) if is_level => Command::Effort(value.clone()),
            _ => {
                let message = format!("{option:?} cannot be set to {value:?}");
                return Err(invalid(message, "use an option and a value from configOptions"));
            }
        };
        self.wanted.insert(option, value);
        Ok(command)
    }

    fn value(&self, option: &str) -> String {
        let in_force = match option {
            MODE => self.status.mode.name(),
            MODEL => &self.status.model,
            _ => self.status.effort.as_deref().unwrap_or(USUAL_EFFORT),
        };
        self.wanted.get(option).map_or(in_force, String::as_str).to_owned()
    }

    /// For a response, which tells the client the mode.
    pub fn tell_modes(&mut self) -> SessionModeState {
        self.told.mode = Some(self.mode_update());
        let mode = |it: Mode| SessionMode::new(it.name(), it.name()).description(it.description());
        SessionModeState::new(self.value(MODE), Mode::ALL.map(mode).into())
    }

    /// For a response, which tells the client every option.
    pub fn tell_options(&mut self) -> Vec<SessionConfigOption> {
        self.told.options = Some(self.options_update());
        self.all()
    }

    /// What the client has yet to hear.
    pub fn news(&mut self) -> Vec<SessionUpdate> {
        let has_plan = !self.status.plan.is_empty() || self.told.plan.is_some();
        let now = Told {
            mode: Some(self.mode_update()),
            options: Some(self.options_update()),
            commands: Some(self.commands()),
            plan: has_plan.then(|| self.plan()),
            usage: self.usage(),
        };
        let before = std::mem::replace(&mut self.told, now);
        let pairs = self.told.each().into_iter().zip(before.each());
        pairs.filter(|(now, before)| now != before).filter_map(|(now, _)| now.clone()).collect()
    }

    fn mode_update(&self) -> SessionUpdate {
        SessionUpdate::CurrentModeUpdate(CurrentModeUpdate::new(self.value(MODE)))
    }

    fn options_update(&self) -> SessionUpdate {
        SessionUpdate::ConfigOptionUpdate(ConfigOptionUpdate::new(self.all()))
    }

    fn all(&self) -> Vec<SessionConfigOption> {
        let ModelChoices { models, efforts } = &self.choices;
        let modes = Mode::ALL.map(|mode| row(mode.name(), mode.description()));
        let models = models.iter().map(|model| row(&model.label, &model.detail));
        let mut all = vec![
            self.select(MODE, "Mode", modes.into()).category(Category::Mode),
            self.select(MODEL, "Model", models.collect()).category(Category::Model),
        ];
        if !efforts.is_empty() {
            let levels = efforts.iter().map(|level| row(level, "")).collect();
            all.push(self.select(EFFORT, "Effort", levels).category(Category::ThoughtLevel));
        }
        all
    }

    /// The current value must be among the rows, also if no server lists it.
    fn select(
        &self,
        id: &'static str,
        name: &str,
        mut rows: Vec<SessionConfigSelectOption>,
    ) -> SessionConfigOption {
        let current = self.value(id);
        if !rows.iter().any(|row| *row.value.0 == current) {
            rows.insert(0, row(&current, ""));
        }
        SessionConfigOption::select(id, name, current, rows)
    }

    fn commands(&self) -> SessionUpdate {
        let command = |name: &str, help: &str, hint: &str| {
            let input = AvailableCommandInput::Unstructured(UnstructuredCommandInput::new(hint));
            AvailableCommand::new(plain(name), plain(help))
                .input((!hint.is_empty()).then_some(input))
        };
        let built_in = slash::ALL.iter().map(|slash| {
            let (word, hint) = split(slash.usage);
            command(&word[1..], slash.help, hint)
        });
        let written = (self.status.commands.iter())
            .filter(|(name, _)| slash::find(&format!("/{name}")).is_none())
            .map(|(name, help)| command(name, help, "[ARGUMENTS]"));
        let all = built_in.chain(written).collect();
        SessionUpdate::AvailableCommandsUpdate(AvailableCommandsUpdate::new(all))
    }

    fn plan(&self) -> SessionUpdate {
        let entries = self.status.plan.iter().map(|step| {
            let status = match step.status {
                StepStatus::Pending => PlanEntryStatus::Pending,
                StepStatus::InProgress => PlanEntryStatus::InProgress,
                StepStatus::Completed => PlanEntryStatus::Completed,
            };
            PlanEntry::new(plain(&step.step), PlanEntryPriority::Medium, status)
        });
        SessionUpdate::Plan(Plan::new(entries.collect()))
    }

    /// `None` while the model's window is unknown.
    fn usage(&self) -> Option<SessionUpdate> {
        let cost = match self.status.cost {
            TotalCost::Dollars(amount) => Some(Cost::new(amount, "USD")),
            _ => None,
        };
        let usage = UsageUpdate::new(self.status.context_used, self.status.context_window?);
        Some(SessionUpdate::UsageUpdate(usage.cost(cost)))
    }
}

impl Told {
    fn each(&self) -> [&Option<SessionUpdate>; 5] {
        [&self.mode, &self.options, &self.commands, &self.plan, &self.usage]
    }
}

fn row(value: &str, description: &str) -> SessionConfigSelectOption {
    let description = Some(plain(description)).filter(|text| !text.is_empty());
    SessionConfigSelectOption::new(value.to_owned(), plain(value)).description(description)
}
