//! An explanation for people.

use std::fmt::{self, Display, Formatter};

use bayplan_sim::layout::{counted, escape_controls, grid};
use bayplan_web::api::{
    Eviction, Explanation, Filter, NearMiss, ScoredNode, ShareStanding, Suggestion, WaitCause,
};

use super::figures::{amount_of, between, has_figure, on_flavor, quantity, quantity_or_dash, size};

pub(super) struct Text<'a>(pub(super) &'a Explanation);

impl Display for Text<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let explanation = self.0;
        writeln!(
            f,
            "{}/{} {}",
            escape_controls(&explanation.namespace),
            escape_controls(&explanation.pod),
            headline(explanation.cause)
        )?;
        writeln!(f, "  {}\n", escape_controls(&explanation.message))?;
        grid(f, &facts(explanation), 2)?;
        explanation.eviction.iter().try_for_each(|past| eviction(f, explanation, past))?;
        if !explanation.remedies.is_empty() {
            writeln!(f, "\nWhat would let it start, the smallest change first")?;
            explanation
                .remedies
                .iter()
                .zip(1..)
                .try_for_each(|(each, number)| suggestion(f, number, each))?;
        }
        if explanation.partial {
            writeln!(f, "\nThe search for changes was cut short.")?;
        }
        if !explanation.filters.is_empty() {
            let what =
                if explanation.limit.is_some() { "Within its limit, this would rule" } else { "What rules" };
            writeln!(f, "\n{what} out its {}", counted(explanation.nodes, "node"))?;
            grid(f, &explanation.filters.iter().map(filter).collect::<Vec<_>>(), 3)?;
        }
        explanation.nearest_miss.iter().try_for_each(|miss| nearest_miss(f, miss))?;
        if !explanation.preemption.is_empty() {
            writeln!(f, "\nWhy it evicts nothing")?;
            explanation.preemption.iter().try_for_each(|line| writeln!(f, "  {}", escape_controls(line)))?;
        }
        if explanation.shares.iter().any(|share| share.flavor.is_some() || !share.reserved.is_empty())
            && !explanation.requests.is_empty()
        {
            writeln!(f, "\nIts queue's share")?;
            grid(f, &shares(explanation), 1)?;
            explanation.shares.iter().try_for_each(|share| guarantee(f, share))?;
        }
        if !explanation.ranking.is_empty() {
            writeln!(
                f,
                "\nBest nodes{}",
                if explanation.cause == WaitCause::Running { ", were it placed now" } else { "" }
            )?;
            grid(f, &ranking(&explanation.ranking), 1)?;
        }
        Ok(())
    }
}

fn headline(cause: WaitCause) -> &'static str {
    match cause {
        WaitCause::Running => "runs.",
        WaitCause::Evicted => "has been evicted.",
        WaitCause::Starting => "is starting.",
        WaitCause::Placeable => "can start.",
        WaitCause::PlaceInLine => "waits its turn.",
        WaitCause::Gate => "waits at a gate.",
        WaitCause::Unsupported => "asks for something that cannot be honoured.",
        WaitCause::Queue => "waits, because its queue does not take it.",
        WaitCause::Gang => "waits for its gang.",
        WaitCause::Limit => "waits under a limit.",
        WaitCause::HeldRoom => "waits, because the room is held for other work.",
        WaitCause::Evictions => "waits for the pods that are leaving for it.",
        WaitCause::Nodes => "waits, because no node takes it.",
        WaitCause::Setback => "waits after a setback.",
        WaitCause::OtherScheduler => "is another scheduler's.",
        _ => "waits.",
    }
}

fn facts(explanation: &Explanation) -> Vec<[String; 2]> {
    let partition = explanation
        .partition
        .as_ref()
        .filter(|name| *name != "default")
        .map(|name| format!(" in partition {name}"));
    let facts = [
        ("reason", explanation.reason.clone()),
        (
            "queue",
            explanation.queue.as_ref().map(|queue| format!("{queue}{}", partition.unwrap_or_default())),
        ),
        ("requests", Some(size(&explanation.requests)).filter(|size| !size.is_empty())),
        ("priority", (explanation.priority != 0).then(|| explanation.priority.to_string())),
        ("gang", explanation.gang.clone()),
        (
            "its pods",
            explanation
                .siblings
                .as_ref()
                .map(|all| format!("{} waiting, {} with a node", all.waiting, all.running)),
        ),
        ("in line", (explanation.ahead > 0).then(|| format!("behind {}", counted(explanation.ahead, "pod")))),
        ("age", Some(between(&explanation.created, &explanation.time))),
        (
            "should start",
            explanation.estimated_start.as_ref().map(|start| {
                let source = if explanation.estimate_is_learnt { ", by learnt run times" } else { "" };
                format!("in {}, at {start}{source}", between(&explanation.time, start))
            }),
        ),
    ];
    facts.into_iter().filter_map(|(name, value)| Some([name.to_owned(), escape_controls(&value?)])).collect()
}

fn eviction(f: &mut Formatter<'_>, explanation: &Explanation, past: &Eviction) -> fmt::Result {
    let who = if explanation.cause == WaitCause::Evicted && past.pod == explanation.pod {
        "It".to_owned()
    } else {
        format!("An earlier pod, {},", escape_controls(&past.pod))
    };
    let (node, age) = (escape_controls(&past.node), between(&past.time, &explanation.time));
    writeln!(f, "\n{who} was evicted from {node} {age} ago\n  {}", escape_controls(&past.message))
}

fn suggestion(f: &mut Formatter<'_>, number: usize, suggestion: &Suggestion) -> fmt::Result {
    let changes: Vec<_> = suggestion.changes.iter().map(|change| escape_controls(&change.text)).collect();
    let changes = changes.join(", and ");
    let mut letters = changes.chars();
    write!(
        f,
        "  {number}. {}{}.",
        letters.next().unwrap_or_default().to_ascii_uppercase(),
        letters.as_str()
    )?;
    if suggestion.contested {
        return writeln!(f, " It then fits, but other waiting work may take the room first.");
    }
    let place =
        suggestion.node.as_ref().map(|node| format!(" on {}", escape_controls(node))).unwrap_or_default();
    let after = if suggestion.after > 0 {
        format!(", after {} ahead of it", counted(suggestion.after, "pod"))
    } else {
        String::new()
    };
    writeln!(f, " It then starts{place}{after}.")
}

fn filter(filter: &Filter) -> [String; 3] {
    let reasons: Vec<_> = match &filter.reasons[..] {
        [only] => vec![only.reason.clone()],
        several => several.iter().map(|each| format!("{} {}", each.count, each.reason)).collect(),
    };
    [
        filter.nodes.to_string(),
        escape_controls(filter.plugin.as_deref().unwrap_or("-")),
        escape_controls(&reasons.join(", ")),
    ]
}

fn nearest_miss(f: &mut Formatter<'_>, miss: &NearMiss) -> fmt::Result {
    let lacks =
        if miss.lacks.is_empty() { String::new() } else { format!(", which lacks {}", size(&miss.lacks)) };
    writeln!(f, "\nNearest miss: {}{lacks}", escape_controls(&miss.node))?;
    grid(
        f,
        &miss
            .objections
            .iter()
            .map(|each| [escape_controls(&each.plugin), escape_controls(&each.reason)])
            .collect::<Vec<_>>(),
        2,
    )
}

/// A row for each resource that the pod requests, and below that one for each flavor.
fn shares(explanation: &Explanation) -> Vec<[String; 4]> {
    let mut rows = vec![["", "used", "entitled", "max"].map(str::to_owned)];
    for resource in explanation.requests.keys() {
        for share in &explanation.shares {
            let label = match &share.flavor {
                None => escape_controls(resource),
                Some(name) if has_figure(resource, &share.used, &share.entitled, &share.max) => {
                    on_flavor(name)
                }
                Some(_) => continue,
            };
            let [entitled, max] = [&share.entitled, &share.max]
                .map(|figures| quantity_or_dash(resource, figures.get(resource).copied()));
            rows.push([label, quantity(resource, amount_of(&share.used, resource)), entitled, max]);
        }
    }
    rows
}

/// A line for what the queue is guaranteed, in all or in one flavor, if that is anything.
fn guarantee(f: &mut Formatter<'_>, share: &ShareStanding) -> fmt::Result {
    if share.guaranteed.is_empty() {
        return Ok(());
    }
    let flavor = share.flavor.as_ref().map(|name| format!(" on {}", escape_controls(name)));
    let reserved = (!share.reserved.is_empty()).then(|| format!("; reserved: {}", size(&share.reserved)));
    writeln!(
        f,
        "  Guaranteed{}: {}{}",
        flavor.unwrap_or_default(),
        size(&share.guaranteed),
        reserved.unwrap_or_default()
    )
}

/// A column for each node, and a row for each plugin.
fn ranking(nodes: &[ScoredNode]) -> Vec<Vec<String>> {
    let row = |label: &str, cell: &dyn Fn(&ScoredNode) -> String| {
        [escape_controls(label)].into_iter().chain(nodes.iter().map(cell)).collect()
    };
    let plugins = nodes.iter().take(1).flat_map(|first| first.scores.iter().enumerate());
    let scores = plugins.map(|(position, score)| {
        row(&score.plugin, &|node| {
            node.scores.get(position).map(|score| score.points.to_string()).unwrap_or_default()
        })
    });
    [row("", &|node| escape_controls(&node.node))]
        .into_iter()
        .chain(scores)
        .chain([row("total", &|node| node.total.to_string())])
        .collect()
}
