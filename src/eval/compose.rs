//! Composition, on plans cut from a treebank.

use std::collections::BTreeMap;
use std::ops::Range;

use super::{figure, table};
use crate::corpus::Document;
use crate::rst::{Label, Node};
use crate::tasks::{ComposeResponse, Plan, is_structural};

const LEAVES: Range<usize> = 3..9;

/// `count` subtrees, spread over the documents, with their first leaf given and the rest open. Each
/// starts a sentence, and has only relations among `labels` that are not structural.
pub fn plans(documents: &[Document], labels: &[Label], count: usize) -> Vec<Plan> {
    let mut plans = Vec::new();
    for Document { tree, sentences, .. } in documents {
        for (index, root) in tree.nodes.iter().enumerate().filter(|_| tree.is_whole()) {
            let first = root.left.start;
            let nodes = &tree.nodes[index..][..root.span().len() - 1];
            let opens =
                first == 0 || sentences.as_ref().is_none_or(|own| own[first - 1] != own[first]);
            let usable = |node: &Node| labels.contains(&node.label) && !is_structural(&node.label);
            if LEAVES.contains(&root.span().len()) && opens && nodes.iter().all(usable) {
                plans.push(grow(
                    root.span(),
                    &mut nodes.iter(),
                    &mut Some(tree.edu(first).to_owned()),
                ));
            }
        }
    }
    let count = count.min(plans.len());
    (0..count).map(|place| plans[place * plans.len() / count].clone()).collect()
}

fn grow<'a>(
    span: Range<usize>,
    nodes: &mut impl Iterator<Item = &'a Node>,
    given: &mut Option<String>,
) -> Plan {
    let Some(node) = (span.len() > 1).then(|| nodes.next()).flatten() else {
        return Plan { text: given.take(), ..Plan::default() };
    };
    let [left, right] =
        [&node.left, &node.right].map(|side| Some(Box::new(grow(side.clone(), nodes, given))));
    Plan { relation: Some(node.label.to_string()), left, right, text: None }
}

/// The share of nodes that hold, by the number of leaves in their plan.
pub fn report(passages: &[ComposeResponse]) -> String {
    let mut groups: BTreeMap<String, Vec<&ComposeResponse>> = BTreeMap::new();
    for passage in passages {
        for name in [passage.edus.len().to_string(), "All".to_owned()] {
            groups.entry(name).or_default().push(passage);
        }
    }
    let row = |(name, own): (String, Vec<&ComposeResponse>)| {
        let held: Vec<f64> = own
            .iter()
            .flat_map(|passage| &passage.nodes)
            .map(|node| f64::from(node.satisfied))
            .collect();
        let share = 100.0 * held.iter().sum::<f64>() / held.len() as f64;
        vec![name, own.len().to_string(), held.len().to_string(), figure(Some(share))]
    };
    table(&["Leaves", "Plans", "Nodes", "Held%"], &groups.into_iter().map(row).collect::<Vec<_>>())
}
