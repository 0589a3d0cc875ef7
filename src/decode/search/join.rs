//! A finished text's end: closing what is open, and meeting the given text after it.

use anyhow::Result;
use futures::future::try_join_all;
use unicode_segmentation::UnicodeSegmentation;

use super::Search;
use super::objective::likeness;
use super::writer::{Draft, Reading};
use crate::decode::{Candidate, Scorer, Step};
use crate::text::marks::{comma_and_stop, is_clause_mark, is_stop, leading_marks};

/// The tokens of the given text by which a draft's fit with it is measured.
const FOLLOWING_TOKENS: usize = 4;
/// The next tokens among which each of those is looked up.
const DEPTH: usize = 1024;

impl<S: Scorer> Search<'_, S> {
    /// `path` holds the draft after each token from its opening on.
    pub(super) async fn join(&self, draft: &mut Draft, path: &[Reading<S>]) -> Result<()> {
        let mut end = self.meets_following(&draft.text).unwrap_or(draft.text.len());
        if self.gap.is_clause {
            let starts = self.scorer.segment(&draft.text).await?.unwrap_or_default();
            let past_opening = |&at: &usize| draft.text[..at].trim_end().len() > draft.opened;
            end = starts.into_iter().find(past_opening).map_or(end, |at| at.min(end));
        }
        draft.text.truncate(draft.text[..end].trim_end().len());
        if let Some(following) = self.gap.following {
            return self.meet(draft, path, following).await;
        }
        let closed = self.enclosures(&draft.text).close(&draft.text);
        if let Some(Step { chosen, candidates }) = draft.steps.last_mut() {
            let Candidate { text, .. } = &mut candidates[*chosen];
            let kept = draft.text.len().saturating_sub(text.trim_end().len());
            closed.get(kept..).unwrap_or_default().clone_into(text);
        }
        draft.text = closed;
        Ok(())
    }

    /// The byte at which `text` has begun to say the given text after it.
    pub(super) fn meets_following(&self, text: &str) -> Option<usize> {
        let following = self.gap.following?;
        let (at, word) = following.unicode_word_indices().take(2).last()?;
        let words = following.get(leading_marks(following)..at + word.len())?;
        text.strip_suffix(words)
            .map(str::len)
            .filter(|&at| text[..at].contains(char::is_alphabetic))
    }

    /// Ends the draft in the mark, or none, that the language model finds likeliest before `following`.
    async fn meet(&self, draft: &mut Draft, path: &[Reading<S>], following: &str) -> Result<()> {
        let words = draft.text.trim_end_matches(|c| is_stop(c) || is_clause_mark(c));
        let bare = path.iter().rfind(|own| own.text.len() <= words.len()).unwrap_or(&path[0]);
        let unread = words.get(bare.text.len()..).unwrap_or_default();
        let stop = Some(&draft.text[words.len()..])
            .filter(|own| own.ends_with(is_stop) && !self.gap.is_clause);
        let [comma, _] = comma_and_stop(words);
        let first = following.trim_start();
        let marks = match stop {
            _ if leading_marks(following) > 0 => vec![""],
            Some(stop) if first.starts_with(char::is_uppercase) => vec![stop],
            Some(stop) if !first.starts_with(char::is_lowercase) => vec!["", comma, stop],
            _ => vec!["", comma],
        };
        let fits = marks.iter().map(async |mark| {
            let tokens = self.scorer.encode_after(&[unread, mark, following].concat())?;
            let count = tokens.len().min(FOLLOWING_TOKENS + usize::from(!mark.is_empty()));
            let read = bare.then(self.scorer, &tokens[..count], DEPTH).await?;
            anyhow::Ok((read.log_probability - bare.log_probability, mark))
        });
        if let Some((fit, mark)) =
            try_join_all(fits).await?.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))
        {
            (draft.following, draft.text) =
                (fit - likeness(words, following), [words, mark].concat());
        }
        Ok(())
    }
}
