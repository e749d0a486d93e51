//! The models that a conversation talks to, and their prices.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::{Price, Settings};
use crate::model::{self, Endpoint, Listed, Model};
use crate::problem::Problem;
use crate::protocol::Usage;
use crate::review::Reviewer;

pub struct Models {
    pub(super) model: Arc<dyn Model>,
    pub(super) reviewer: Reviewer,
    pub(super) effort: Option<String>,
    /// `None` for a scripted model.
    pub endpoint: Option<Endpoint>,
    /// The server before any `/model`, whose model `reviewer.model` names.
    pub first_server: Option<String>,
    /// As servers have listed them.
    pub prices: Vec<Price>,
    pub has_looked: bool,
}

impl Models {
    pub fn connect(endpoint: Endpoint, settings: &Settings) -> Self {
        endpoint.hide_key();
        let reviewer = Reviewer::connect(endpoint.clone(), settings);
        Self {
            effort: settings.model.reasoning_effort.clone(),
            prices: endpoint.price.iter().cloned().collect(),
            endpoint: Some(endpoint.clone()),
            first_server: Some(endpoint.base_url.clone()),
            ..Self::fixed(model::connect(endpoint, settings), reviewer)
        }
    }

    pub fn fixed(model: Arc<dyn Model>, reviewer: Reviewer) -> Self {
        Self {
            model,
            reviewer,
            effort: None,
            endpoint: None,
            first_server: None,
            prices: Vec::new(),
            has_looked: false,
        }
    }

    pub(super) fn context_window(&self) -> Option<u64> {
        self.endpoint.as_ref()?.context_window
    }

    pub(super) fn price<'a>(&'a self, model: &str, settings: &'a Settings) -> Option<&'a Price> {
        settings.model.prices.iter().chain(&self.prices).find(|price| price.model == model)
    }

    /// In dollars; `None` if any price is unknown.
    pub(super) fn cost(&self, spent: &BTreeMap<String, Usage>, settings: &Settings) -> Option<f64> {
        spent.iter().map(|(model, usage)| Some(self.price(model, settings)?.of(*usage))).sum()
    }

    pub fn learn(&mut self, listed: &[Listed]) {
        self.endpoint.iter_mut().for_each(|endpoint| endpoint.learn(listed));
        self.prices.retain(|known| !listed.iter().any(|it| it.id == known.model));
        self.prices.extend(listed.iter().filter_map(|model| model.price.clone()));
    }

    pub fn endpoint(&self) -> Result<Endpoint, Problem> {
        self.endpoint.clone().ok_or_else(|| Problem::failed("the tour has only its scripted model"))
    }
}
