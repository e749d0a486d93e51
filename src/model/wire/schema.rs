//! Fits the schema of an MCP server's tool to the provider, which would otherwise refuse the whole request.
//! What is dropped only loosens it, and the server checks its own arguments.

use serde_json::{Map, Value, json};

const UNIONS: [&str; 3] = ["allOf", "anyOf", "oneOf"];
/// Anthropic and OpenAI refuse these at the top of a schema, and the unions too.
const NOT_AT_TOP: [&str; 9] =
    ["not", "enum", "const", "if", "then", "else", "$ref", "$schema", "$id"];
/// All that Gemini takes, beside the keywords that hold schemas.
const FOR_GEMINI: [&str; 9] = [
    "description",
    "title",
    "minimum",
    "maximum",
    "minItems",
    "maxItems",
    "minLength",
    "maxLength",
    "pattern",
];
/// How deep, and how many, the schemas are that `$ref`s are expanded to. They can lead round and round.
const MAX_DEPTH: usize = 8;
const MAX_NODES: usize = 1000;

/// Whether every provider takes its `portable` form. A tool with another schema is only named in a request.
pub fn is_declarable(schema: &Value) -> bool {
    let schema = portable(schema);
    // Anthropic's rule for the names of arguments.
    let is_plain = |key: &String| {
        (1..=64).contains(&key.len())
            && key.chars().all(|c| c.is_ascii_alphanumeric() || "_.-".contains(c))
    };
    let mut compiler = boon::Compiler::new();
    // With no loader, a `$ref` to a file or a host is an error.
    compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
    schema["properties"].as_object().is_some_and(|all| all.keys().all(is_plain))
        && compiler.add_resource("urn:tool", schema).is_ok()
        && compiler.compile("urn:tool", &mut boon::Schemas::new()).is_ok()
}

/// One object at the top, and `items` for each array.
pub fn portable(schema: &Value) -> Value {
    let mut top = flattened(schema, schema, 0);
    for key in NOT_AT_TOP {
        top.shift_remove(key);
    }
    top.insert("type".into(), "object".into());
    top.entry("properties").or_insert(json!({}));
    let mut top = top.into();
    add_items(&mut top);
    top
}

/// Merges an object's unions into it. What each alternative requires is then told in its description.
fn flattened(schema: &Value, root: &Value, depth: usize) -> Map<String, Value> {
    let mut merged = schema.as_object().cloned().unwrap_or_default();
    let mut groups: Vec<(bool, Vec<Value>)> =
        Vec::from_iter(target(schema, root).map(|it| (true, vec![it.clone()])));
    for key in UNIONS {
        groups.extend(
            merged.shift_remove(key).and_then(|it| Some((key == "allOf", it.as_array()?.clone()))),
        );
    }
    for (takes_all, parts) in groups.into_iter().filter(|_| depth < 3) {
        let parts: Vec<_> =
            parts.iter().take(32).map(|part| flattened(part, root, depth + 1)).collect();
        let lists: Vec<Vec<Value>> = parts.iter().map(required).collect();
        for (name, property) in
            parts.iter().filter_map(|it| it.get("properties")?.as_object()).flatten()
        {
            let Some(all) = merged.entry("properties").or_insert(json!({})).as_object_mut() else {
                break;
            };
            let known = all.entry(name).or_insert_with(|| property.clone());
            if known != property && !takes_all && schema["properties"].get(name).is_none() {
                *known = json!({"anyOf": [known.take(), property]});
            }
        }
        let mut needed = required(&merged);
        for name in lists.iter().flatten() {
            if !needed.contains(name) && (takes_all || lists.iter().all(|list| list.contains(name)))
            {
                needed.push(name.clone());
            }
        }
        if !takes_all && lists.iter().flatten().any(|name| !needed.contains(name)) {
            let sets: Vec<String> = lists.iter().map(|list| json!(list).to_string()).collect();
            let own = merged.get("description").and_then(Value::as_str).unwrap_or_default();
            let text = format!("{own} Give one of these sets of arguments: {}", sets.join(" or "));
            merged.insert("description".into(), text.trim().into());
        }
        merged.extend((!needed.is_empty()).then(|| ("required".to_owned(), needed.into())));
    }
    merged
}

fn required(schema: &Map<String, Value>) -> Vec<Value> {
    schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default()
}

fn target<'a>(schema: &Value, root: &'a Value) -> Option<&'a Value> {
    root.pointer(schema.get("$ref")?.as_str()?.strip_prefix('#')?)
}

fn types(schema: &Value) -> Vec<&str> {
    let listed = schema["type"].as_array().into_iter().flatten();
    listed.chain([&schema["type"]]).filter_map(Value::as_str).collect()
}

/// OpenAI refuses an array with none. An older draft's list of `items` becomes a choice among them.
fn add_items(schema: &mut Value) {
    let is_array = types(schema).contains(&"array");
    let Some(fields) = schema.as_object_mut() else { return };
    if is_array && let items @ Value::Array(_) = fields.entry("items").or_insert(json!({})) {
        *items = json!({"anyOf": items.take()});
    }
    for (key, inner) in fields {
        match (key.as_str(), inner) {
            ("properties" | "$defs" | "definitions", Value::Object(named)) => {
                named.values_mut().for_each(add_items)
            }
            ("allOf" | "anyOf" | "oneOf" | "prefixItems", Value::Array(parts)) => {
                parts.iter_mut().for_each(add_items)
            }
            ("items" | "additionalProperties", inner) => add_items(inner),
            _ => {}
        }
    }
}

/// Gemini takes a part of OpenAPI: one type each, no `$ref`, and lists only of strings.
pub fn for_gemini(schema: &Value) -> Value {
    let root = portable(schema);
    let mut room = MAX_NODES;
    reduced(&root, &root, 0, &mut room)
}

fn reduced(schema: &Value, root: &Value, depth: usize, room: &mut usize) -> Value {
    *room = room.saturating_sub(1);
    let only = schema["allOf"].as_array().and_then(|parts| parts.first());
    let may_expand = depth < MAX_DEPTH && *room > 0;
    let mut kept = match target(schema, root).or(only) {
        Some(target) if may_expand => reduced(target, root, depth + 1, room),
        Some(_) => json!({"type": "object"}),
        None => json!({}),
    };
    for key in FOR_GEMINI.into_iter().filter(|key| !schema[key].is_null()) {
        kept[key] = schema[key].clone();
    }
    let mut inner = |schema: &Value| reduced(schema, root, depth + 1, room);
    let choices = ["anyOf", "oneOf"].into_iter().filter_map(|key| schema[key].as_array()).flatten();
    let choices: Vec<Value> = choices.filter(|it| it["type"] != "null").map(&mut inner).collect();
    let values = schema["enum"]
        .as_array()
        .cloned()
        .unwrap_or_else(|| Vec::from_iter(schema.get("const").cloned()));
    let values: Vec<Value> = values.into_iter().filter(|it| !it.is_null()).collect();
    let implied = match values.first() {
        Some(Value::Number(_)) => "number",
        Some(Value::Bool(_)) => "boolean",
        _ if schema["properties"].is_object() => "object",
        _ => "string",
    };
    match types(schema).into_iter().find(|it| *it != "null") {
        Some(kind) => kept["type"] = kind.into(),
        // It takes nothing beside `anyOf`.
        None if choices.len() > 1 => return json!({"anyOf": choices}),
        None if let Some(Value::Object(only)) = choices.first() => {
            only.iter()
                .filter(|(key, _)| schema[key].is_null())
                .for_each(|(key, it)| kept[key] = it.clone());
        }
        None if kept["type"].is_null() && kept["anyOf"].is_null() => kept["type"] = implied.into(),
        None => {}
    }
    if !values.is_empty() && values.iter().all(Value::is_string) {
        kept["enum"] = values.into();
    } else if !values.is_empty() {
        kept["description"] = format!(
            "{} One of {}.",
            kept["description"].as_str().unwrap_or_default(),
            json!(values)
        )
        .trim()
        .into();
    }
    if kept["type"] == "array" && kept["items"].is_null() {
        kept["items"] = inner(&schema["items"]);
    }
    if let Some(properties) = schema["properties"].as_object().filter(|_| kept["type"] == "object")
    {
        kept["properties"] =
            properties.iter().map(|(name, it)| (name.clone(), inner(it))).collect();
        let needed = schema["required"].as_array().into_iter().flatten();
        kept["required"] = needed
            .filter(|name| name.as_str().is_some_and(|it| properties.contains_key(it)))
            .cloned()
            .collect();
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_union_at_the_top_becomes_one_object() {
        let schema = json!({
            "$defs": {"ById": {"properties": {"kind": {"const": "id"}, "id": {"type": "integer"}}, "required": ["kind", "id"]}},
            "anyOf": [
                {"$ref": "#/$defs/ById"},
                {"properties": {"kind": {"const": "tags"}, "tags": {"type": "array"}}, "required": ["kind", "tags"]},
            ],
        });
        let fitted = portable(&schema);
        assert_eq!(
            fitted["properties"],
            json!({
                "kind": {"anyOf": [{"const": "id"}, {"const": "tags"}]},
                "id": {"type": "integer"},
                "tags": {"type": "array", "items": {}},
            })
        );
        assert_eq!(fitted["required"], json!(["kind"]));
        assert_eq!(
            fitted["description"],
            r#"Give one of these sets of arguments: ["kind","id"] or ["kind","tags"]"#
        );
        assert!(fitted.get("anyOf").is_none() && is_declarable(&schema));
    }

    #[test]
    fn a_schema_that_is_sound_stays_as_it_is() {
        let schema = json!({"type": "object", "properties": {"type": {"enum": ["array"]}}, "additionalProperties": false});
        assert_eq!(portable(&schema), schema);
    }

    #[test]
    fn a_schema_that_a_provider_would_refuse_is_not_declared() {
        for properties in [
            json!({"a b": {}}),
            json!({"a": {"type": "text"}}),
            json!({"a": {"required": true}}),
            json!({"a": {"$ref": "#/$defs/Missing"}}),
            json!({"a": {"$ref": "file:///made-up.json"}}),
            json!([]),
        ] {
            assert!(!is_declarable(&json!({"properties": properties})), "{properties}");
        }
    }

    #[test]
    fn gemini_gets_only_its_own_keywords() {
        let schema = json!({
            "$defs": {"Node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}},
            "properties": {
                "note": {"anyOf": [{"type": "string", "format": "uri"}, {"type": "null"}], "description": "a"},
                "level": {"type": ["integer", "null"], "enum": [1, 2], "exclusiveMinimum": 0},
                "kind": {"const": "a"},
                "tree": {"$ref": "#/$defs/Node"},
            },
            "required": ["kind", "absent"],
            "additionalProperties": false,
        });
        let mut fitted = for_gemini(&schema);
        let tree = fitted["properties"].as_object_mut().unwrap().remove("tree").unwrap();
        assert!(
            tree["properties"]["next"]["type"] == "object" && !tree.to_string().contains("$ref")
        );
        assert_eq!(
            fitted,
            json!({"type": "object", "required": ["kind"], "properties": {
                "note": {"type": "string", "description": "a"},
                "level": {"type": "integer", "description": "One of [1,2]."},
                "kind": {"type": "string", "enum": ["a"]},
            }})
        );
    }
}
