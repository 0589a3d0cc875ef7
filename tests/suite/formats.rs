//! Reading, writing and scoring trees.

use rand::prelude::*;
use rhetor::rst::parseval::Parseval;
use rhetor::rst::write::{Format, Labels, outline};
use rhetor::rst::{Label, Node, Nuclearity, Tree, read};

use crate::support::{conllu, seeded};

/// `cut` picks each span's split.
fn tree(edus: &[&str], mut cut: impl FnMut(usize, usize) -> (usize, Label)) -> Tree {
    let mut tree = Tree::default();
    edus.iter().for_each(|edu| tree.push_edu(" ", edu));
    let mut stack = vec![(0, edus.len())];
    while let Some((start, end)) = stack.pop() {
        if end - start > 1 {
            let (middle, label) = cut(start, end);
            tree.nodes.push(Node::new(start..middle, middle..end, label));
            stack.extend([(middle, end), (start, middle)]);
        }
    }
    tree
}

fn random_tree(seed: u64) -> Tree {
    let mut random = seeded(seed);
    let texts =
        ["a < b & \"c\"", "( ( see )", "it 's _ fine !", "]]> <!-- </segment>", "雪 😀", "&amp;"];
    let edus: Vec<&str> =
        (0..random.random_range(1..25)).map(|_| *texts.choose(&mut random).unwrap()).collect();
    tree(&edus, |start, end| {
        let nuclearity =
            *[Nuclearity::NN, Nuclearity::NS, Nuclearity::SN].choose(&mut random).unwrap();
        (
            random.random_range(start + 1..end),
            Label::new(["Contrast", "R&D"].choose(&mut random).unwrap(), nuclearity),
        )
    })
}

fn small_tree() -> Tree {
    tree(&["We left", "and we ran,", "as it rained."], |_, end| match end {
        3 => (2, "Cause_NS".parse().unwrap()),
        _ => (1, "Joint_NN".parse().unwrap()),
    })
}

/// Rebuilds a tree from its dependencies: each head takes its dependents from the inside out.
fn read_rsd(rsd: &str) -> Vec<Node> {
    let rows: Vec<Vec<&str>> = rsd.lines().map(|line| line.split('\t').collect()).collect();
    fn build(rows: &[Vec<&str>], head: usize, nodes: &mut Vec<Node>) -> std::ops::Range<usize> {
        let mut dependents: Vec<usize> =
            (0..rows.len()).filter(|&row| rows[row][6] == (head + 1).to_string()).collect();
        dependents.sort_by_key(|&row| rows[row][2].parse::<usize>().unwrap());
        dependents.into_iter().fold(head..head + 1, |own, row| {
            let other = build(rows, row, nodes);
            let (class, kind) = rows[row][7].rsplit_once('_').unwrap();
            let (left, right, nuclearity) = match (row < head, kind) {
                (true, _) => (other, own, Nuclearity::SN),
                (_, "m") => (own, other, Nuclearity::NN),
                _ => (own, other, Nuclearity::NS),
            };
            nodes.push(Node::new(left, right, Label::new(class, nuclearity)));
            nodes[nodes.len() - 1].span()
        })
    }
    let mut nodes = Vec::new();
    build(&rows, rows.iter().position(|row| row[7] == "ROOT").unwrap(), &mut nodes);
    nodes.sort_by_key(|node| (node.left.start, std::cmp::Reverse(node.right.end)));
    nodes
}

fn read_dmrst(brackets: &str) -> Vec<Node> {
    let node = |split: &str| {
        let parts: Vec<&str> = split.trim_matches(['(', ')']).split([':', '=', ',']).collect();
        let span =
            |at: usize| parts[at].parse::<usize>().unwrap() - 1..parts[at + 3].parse().unwrap();
        let class = if parts[2] == "span" { parts[6] } else { parts[2] };
        let label = format!("{class}_{}{}", &parts[1][..1], &parts[5][..1]).parse().unwrap();
        Node::new(span(0), span(4), label)
    };
    brackets.split_whitespace().filter(|split| *split != "NONE").map(node).collect()
}

#[test]
fn every_format_reads_back_to_the_same_tree() {
    for tree in (0..300).map(random_tree) {
        assert_eq!(read::rs3(&Format::Rs3.write(&tree)).unwrap(), tree);
        assert_eq!(read::dis(&Format::Dis.write(&tree)).unwrap(), tree);
        assert_eq!(read_rsd(&Format::Rsd.write(&tree)), tree.nodes);
        assert_eq!(read_dmrst(&Format::Dmrst.write(&tree)), tree.nodes);
        let svg = Format::Svg.write(&tree);
        let picture = roxmltree::Document::parse(&svg).unwrap();
        let labels =
            picture.descendants().filter(|node| node.attribute("class") == Some("relation"));
        assert!(
            labels
                .map(|label| label.text().unwrap())
                .eq(tree.nodes.iter().map(|node| &node.label.class))
        );
    }
}

#[test]
fn a_very_deep_tree_needs_no_recursion_and_stays_linear_in_size() {
    let tree = tree(&["word"; 30_000], |start, _| (start + 1, Label::new("Joint", Nuclearity::NN)));
    assert_eq!(read::rs3(&Format::Rs3.write(&tree)).unwrap(), tree);
    assert_eq!(read::dis(&Format::Dis.write(&tree)).unwrap(), tree);
    for text in [Format::Dis, Format::Rsd, Format::Dmrst, Format::Svg]
        .map(|format| format.write(&tree))
        .into_iter()
        .chain([outline(&tree)])
    {
        assert!(text.len() < 600 * tree.edus.len());
    }
}

#[test]
fn the_text_formats_look_as_documented() {
    let tree = small_tree();
    assert_eq!(
        Format::Dmrst.write(&tree),
        "(1:Nucleus=span:2,3:Satellite=Cause:3) (1:Nucleus=Joint:1,2:Nucleus=Joint:2)\n"
    );
    assert_eq!(
        outline(&tree),
        "Cause_NS 1.00\n├N Joint_NN 1.00\n│ ├N [1] We left\n│ └N [2] and we ran,\n└S [3] as it rained.\n"
    );
    assert!(Format::Rsd.write(&tree).ends_with("3\tas it rained.\t1\t_\t_\t_\t1\tCause_r\t_\t_\n"));
}

#[test]
fn rs4_with_many_nuclei_satellites_and_roots_becomes_binary() {
    let xml = "\u{feff}<rst><header><relations><rel name='list' type='multinuc'/><rel name='why' type='rst'/></relations></header><body>\r\n\
        <segment id='9'>Title</segment><segment id='8' parent='1' relname='why'>\r\n\r\n a </segment>\
        <segment id='7' parent='1' relname='list'>b</segment><segment id='6' parent='1' relname='list'>c\r\nc</segment>\
        <segment id='5' parent='1' relname='list'>d</segment><segment id='4' parent='1' relname='why'>e</segment>\
        <group id='1' type='multinuc'/><group id='2' type='span'/>\
        <secedges><secedge id='4-8' source='4' target='8' relname='why'/></secedges></body></rst>";
    let tree = read::rs3(xml).unwrap();
    assert_eq!(tree.text, "Title\n\na b c c d e");
    let nodes: Vec<String> = tree
        .nodes
        .iter()
        .map(|node| format!("{:?} {:?} {}", node.left, node.right, node.label))
        .collect();
    assert_eq!(
        nodes,
        [
            "0..1 1..6 unattached_NN",
            "1..2 2..6 why_SN",
            "2..5 5..6 why_NS",
            "2..3 3..5 list_NN",
            "3..4 4..5 list_NN"
        ]
    );
}

#[test]
fn broken_tree_files_say_what_is_wrong() {
    let fault = |result: anyhow::Result<Tree>| format!("{:#}", result.unwrap_err());
    let crossing = "<rst><segment id='1'>a</segment><segment id='2'>b</segment><segment id='3' parent='1' relname='x'>c</segment></rst>";
    assert!(fault(read::rs3(crossing)).contains("not adjacent"));
    assert!(fault(read::rs3("<rst><segment id='1'>a</segment><segment id='2' parent='2' relname='x'>b</segment></rst>")).contains("not in the tree"));
    assert!(
        fault(read::dis("( Root (span 1 2)\n( Nucleus (leaf 1) (text a) )")).contains("line 2")
    );
}

#[test]
fn parseval_counts_inner_nodes_by_their_place_in_the_text() {
    let predicted = tree(&["We", "left", "and we ran,", "as it rained."], |_, end| match end {
        4 => (3, "Cause_SN".parse().unwrap()),
        3 => (2, "Joint_NN".parse().unwrap()),
        _ => (1, "Joint_NN".parse().unwrap()),
    });
    let mut scores = Parseval::default();
    assert_eq!(scores.add(&predicted, &small_tree()), [false, true, false]);
    let Parseval { segmentation, span, nuclearity, relation, full, .. } = scores;
    assert_eq!(
        [segmentation, span, nuclearity, relation, full].map(|counts| counts.f1().unwrap()),
        [80.0, 80.0, 40.0, 80.0, 40.0]
    );
}

/// The small tree, with what a parser would add to it.
fn detailed_tree() -> Tree {
    let mut tree = small_tree();
    for (node, sense, word) in [(0, "causal-cause", 20..22), (1, "joint-list", 8..11)] {
        tree.nodes[node].sense = Some(sense.to_owned());
        tree.add_signal(node, word);
    }
    tree
}

#[test]
fn parseval_by_sense_needs_the_span_the_nuclearity_and_the_sense() {
    let mut predicted = detailed_tree();
    predicted.nodes[0].sense = Some("causal-result".to_owned());
    let mut scores = Parseval::default();
    scores.add(&predicted, &detailed_tree());
    assert_eq!((scores.full.f1(), scores.sense.f1()), (Some(100.0), Some(50.0)));
}

#[test]
fn every_format_with_room_for_one_name_can_give_the_sense() {
    let mut tree = detailed_tree();
    tree.nodes[1].sense = None;
    for format in
        [Format::Rs3, Format::Dis, Format::Rsd, Format::Dmrst, Format::Svg, Format::Conllu]
    {
        let [classes, senses] =
            [Labels::Class, Labels::Sense].map(|labels| format.write_with(&tree, Some(labels)));
        assert!(classes.contains("Cause") && senses.contains("Joint"), "{classes}{senses}");
        assert_eq!(senses.replace("causal-cause", "Cause").len(), classes.len(), "{senses}");
        assert!(!senses.contains("Cause"), "{senses}");
        assert_eq!(format.write(&tree), if format == Format::Conllu { senses } else { classes });
    }
    assert!(
        outline(&tree).starts_with("Cause_NS 1.00 causal-cause “as”\n├N Joint_NN 1.00 “and”\n")
    );
}

#[test]
fn a_table_has_a_row_for_each_node_and_no_formula() {
    assert_eq!(
        Format::Tsv.write(&detailed_tree()),
        "left_first\tleft_last\tright_first\tright_last\tclass\tnuclearity\tsense\tprobability\tsignals\tleft_text\tright_text\n\
         1\t2\t3\t3\tCause\tNS\tcausal-cause\t1.000\tas\t\"We left and we ran,\"\tas it rained.\n\
         1\t1\t2\t2\tJoint\tNN\tjoint-list\t1.000\tand\tWe left\t\"and we ran,\"\n"
    );
    let last_cell = |edu: &str| {
        let table = Format::Tsv.write(&tree(&["a", edu], |_, _| (1, "Joint_NN".parse().unwrap())));
        table.trim_end().rsplit('\t').next().unwrap().to_owned()
    };
    for (edu, cell) in [
        ("=1+1", "'=1+1"),
        ("- item", "'- item"),
        ("a;=1", "\"a;=1\""),
        ("+1\t@x\r\n=y", "'+1 @x =y"),
        ("@SUM(A1)", "'@SUM(A1)"),
        ("\"=1\"", "\"\"\"=1\"\"\""),
    ] {
        assert_eq!(last_cell(edu), cell);
    }
    let long = last_cell(&format!("First {}last", "雪 ".repeat(40_000)));
    assert!(
        long.len() < 32_767
            && long.starts_with("First")
            && long.ends_with("last")
            && long.contains("[…]")
    );
}

#[test]
fn plain_text_becomes_conllu_with_marks_as_in_gum() {
    let rows = [
        "1 We Discourse=ROOT:1:0",
        "2 left _",
        "3 and Discourse=joint-list_m:2->1:0:dm-and-3-_",
        "4 we _",
        "5 ran SpaceAfter=No",
        "6 , _",
        "7 as Discourse=causal-cause:3->1:1:dm-as-7-_",
        "8 it _",
        "9 rained SpaceAfter=No",
        "10 . _",
        "",
    ];
    let head = "# newdoc\n# newpar\n# sent_id = 1\n# text = We left and we ran, as it rained.\n";
    assert_eq!(Format::Conllu.write(&detailed_tree()), head.to_owned() + &conllu(&rows));
}

#[test]
fn a_signal_of_rs4_goes_to_the_node_that_joins_its_source() {
    let xml = "<rst><rel name='list' type='multinuc'/>\
        <segment id='1' parent='5' relname='why'>Even if wet ,</segment>\
        <segment id='2' parent='5' relname='list'>both run</segment><segment id='3' parent='5' relname='list'>and hop</segment>\
        <segment id='4' parent='5' relname='list'>and then sit</segment><group id='5' type='multinuc'/>\
        <signal source='1' type='dm' tokens='2,1'/><signal source='1' type='lexical' tokens='3'/>\
        <signal source='2' type='dm' tokens='5'/><signal source='3' type='dm' tokens='7'/>\
        <signal source='4' type='other' subtype='dm' tokens='9,10'/><signal source='4-1' type='dm' tokens='11'/></rst>";
    let tree = read::rs4(xml, &["dm".to_owned()]).unwrap();
    let words =
        |node: &Node| node.signals.iter().map(|own| &tree.text[own.clone()]).collect::<Vec<_>>();
    assert_eq!(
        tree.nodes.iter().map(words).collect::<Vec<_>>(),
        [vec!["Even if"], vec!["both", "and"], vec!["and then"]]
    );
    let fault = read::rs4(&xml.replace("'5'/>", "'50'/>"), &["dm".to_owned()]).unwrap_err();
    assert!(fault.to_string().contains("the word 50"));
}
