//! Azure, Bedrock and Vertex: how each makes its address from an account's variables, and where on
//! that address a model's requests go. All three stream the makers' own protocols.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Url;
use serde::Deserialize;

use crate::config::Api;
use crate::problem::Problem;

const AZURE_HOSTS: [&str; 3] =
    [".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com"];
/// In Azure's older form of address, which names the deployment.
const DEPLOYMENT: &str = "/openai/deployments/";
const FOR_CLAUDE: &str = "/anthropic/v1";
const FOR_OTHERS: &str = "/openai/v1";
const VERTEX_FOR_OTHERS: &str = "/endpoints/openapi";
const IN_A_NAME: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'@');

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Cloud {
    Azure,
    Bedrock,
    Vertex,
}

impl Cloud {
    /// The cloud that owns this host, and so may get the key in that cloud's variable.
    pub fn owning(url: &str) -> Option<Self> {
        let url = Url::parse(url).ok().filter(|url| url.scheme() == "https")?;
        let host = url.host_str()?;
        let between = |start, end| host.strip_prefix(start)?.strip_suffix(end);
        let aws_region = between("bedrock-runtime.", ".amazonaws.com")
            .or_else(|| between("bedrock-mantle.", ".api.aws"));
        if AZURE_HOSTS.iter().any(|ending| host.ends_with(ending)) {
            Some(Self::Azure)
        } else if aws_region.is_some_and(is_aws_region) {
            Some(Self::Bedrock)
        } else {
            let region = url.path().split("/locations/").nth(1)?.split('/').next()?;
            (is_name(region) && host == vertex_host(region)).then_some(Self::Vertex)
        }
    }

    /// The cloud whose form this address has, as a gateway in front of one does.
    pub fn imitated(url: &str) -> Option<Self> {
        let is_vertex = url.contains("/projects/") && url.contains("/locations/");
        let is_azure = url.contains(DEPLOYMENT);
        is_vertex.then_some(Self::Vertex).or(is_azure.then_some(Self::Azure))
    }

    /// The address that the variables of the cloud's own SDK give. `moved` is in its URL variable.
    pub fn url(
        self,
        moved: Option<String>,
        variable: &dyn Fn(&str) -> Option<String>,
    ) -> Result<String, Problem> {
        let unset = |names: &str, example: &str| {
            Problem::usage(format!("{self:?} needs {names}"))
                .fix(format!("set it, as in {example}, or give a [[model.providers]] the address"))
        };
        match (self, moved) {
            (Self::Azure | Self::Bedrock, Some(url)) => Ok(url),
            (Self::Azure, None) => Err(unset(
                "your resource's address",
                "AZURE_OPENAI_ENDPOINT=https://RESOURCE.openai.azure.com",
            )),
            (Self::Bedrock, None) => {
                let region = variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION"));
                let region = region.filter(|region| is_aws_region(region));
                let region = region.ok_or_else(|| unset("a region", "AWS_REGION=us-east-1"))?;
                Ok(format!("https://bedrock-runtime.{region}.amazonaws.com"))
            }
            (Self::Vertex, moved) => {
                let either = |first, second| variable(first).or_else(|| variable(second));
                let project = either("ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT");
                let project = project.filter(|project| is_name(&project.replace([':', '.'], "")));
                let project = project.ok_or_else(|| {
                    unset("a project's id", "ANTHROPIC_VERTEX_PROJECT_ID=my-project")
                })?;
                let region = either("CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION");
                let region = region.filter(|region| is_name(region));
                let region = region.ok_or_else(|| unset("a region", "CLOUD_ML_REGION=global"))?;
                let root = moved.unwrap_or_else(|| format!("https://{}/v1", vertex_host(&region)));
                Ok(format!("{root}/projects/{project}/locations/{region}"))
            }
        }
    }

    /// The protocol that the address itself asks for.
    pub fn api_of(url: &str) -> Option<Api> {
        if url.ends_with(FOR_CLAUDE)
            || url.ends_with("/anthropic")
            || url.contains("/publishers/anthropic")
        {
            return Some(Api::Anthropic);
        }
        (has_own_route(url) || url.ends_with(VERTEX_FOR_OTHERS)).then_some(Api::Chat)
    }

    /// Where a request goes. `path` is the protocol's own, such as `messages`.
    pub fn address(self, url: &str, api: Api, model: &str, path: &str) -> String {
        if self == Self::Vertex {
            let root = url.split("/publishers/").next().unwrap_or(url);
            let root = root.trim_end_matches(VERTEX_FOR_OTHERS);
            let model = utf8_percent_encode(model, IN_A_NAME);
            return match api {
                Api::Anthropic => {
                    format!("{root}/publishers/anthropic/models/{model}:streamRawPredict")
                }
                // A model that the account has deployed itself.
                _ if root.contains("/endpoints/") => format!("{root}/{path}"),
                _ => format!("{root}{VERTEX_FOR_OTHERS}/{path}"),
            };
        }
        let endings = [FOR_CLAUDE, FOR_OTHERS, "/anthropic", "/openai"];
        let root = endings.iter().find_map(|ending| url.strip_suffix(ending)).unwrap_or(url);
        match api {
            _ if root.ends_with("/v1") || has_own_route(root) => format!("{root}/{path}"),
            Api::Anthropic => format!("{root}{FOR_CLAUDE}/{path}"),
            _ => format!("{root}{FOR_OTHERS}/{path}"),
        }
    }
}

/// One of Azure's older forms, which speak only Chat Completions.
fn has_own_route(url: &str) -> bool {
    url.contains(DEPLOYMENT) || (url.ends_with("/models") && !url.contains("/publishers/"))
}

/// Such as `us-east-1`. A bucket's host has `s3` in that place, and anybody can own one.
fn is_aws_region(text: &str) -> bool {
    text.rsplit_once('-').is_some_and(|(words, number)| {
        words.chars().all(|c| c.is_ascii_lowercase() || c == '-') && number.parse::<u8>().is_ok()
    })
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-')
}

fn vertex_host(region: &str) -> String {
    match region {
        "global" => "aiplatform.googleapis.com".to_owned(),
        "us" | "eu" => format!("aiplatform.{region}.rep.googleapis.com"),
        _ => format!("{region}-aiplatform.googleapis.com"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_clouds_own_hosts_are_its() {
        for (url, cloud) in [
            ("https://team.openai.azure.com/openai/v1", Some(Cloud::Azure)),
            ("https://bedrock-mantle.eu-west-1.api.aws/v1", Some(Cloud::Bedrock)),
            (
                "https://aiplatform.eu.rep.googleapis.com/v1/projects/p/locations/eu",
                Some(Cloud::Vertex),
            ),
            ("http://team.openai.azure.com", None),
            ("https://team.openai.azure.com.example.test", None),
            ("https://bedrock-runtime.s3.amazonaws.com", None),
            ("https://bedrock-runtime.s3-us-west-2.amazonaws.com", None),
            ("https://storage.googleapis.com/v1/projects/p/locations/global", None),
        ] {
            assert_eq!(Cloud::owning(url), cloud, "{url}");
        }
    }

    #[test]
    fn each_form_of_an_address_leads_to_the_protocols_route() {
        for ending in ["", "/openai", "/openai/v1", "/anthropic/v1"] {
            let address =
                |api| Cloud::Azure.address(&format!("https://a.test{ending}"), api, "m", "x");
            assert_eq!(address(Api::Responses), "https://a.test/openai/v1/x");
            assert_eq!(address(Api::Anthropic), "https://a.test/anthropic/v1/x");
        }
        let root = "https://v.test/v1/projects/p/locations/l";
        for ending in ["", "/publishers/anthropic/models", "/endpoints/openapi"] {
            let address =
                |api| Cloud::Vertex.address(&format!("{root}{ending}"), api, "a/b@1", "x");
            assert_eq!(address(Api::Chat), format!("{root}/endpoints/openapi/x"));
            let predict = format!("{root}/publishers/anthropic/models/a%2Fb@1:streamRawPredict");
            assert_eq!(address(Api::Anthropic), predict);
        }
    }
}
