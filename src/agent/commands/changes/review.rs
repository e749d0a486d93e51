//! The core's side of the review screen. It sends a list of names, and then only the counts and the
//! diff that the screen asks for.

use super::access::{self, Remark, look_up, nothing_in, with_history};
use crate::agent::session::Session;
use crate::agent::session::ongoing::OpenReview;
use crate::problem::Problem;
use crate::protocol::{Event, Extent, Review, ReviewRequest};
use crate::undo::{Listing, Selection, UndoRequest};

/// So many files come with their counts.
const COUNTED_AT_ONCE: usize = 200;
const MAX_DIFF_LINES: usize = 20_000;

/// Makes this the open list, and describes it.
async fn publish(session: &Session, title: String, open: OpenReview) -> Result<Review, Problem> {
    let id = session.review.borrow().id + 1;
    let listing = open.listing.clone();
    let review = Review {
        id,
        title,
        can_take_back: open.selection.is_some(),
        can_redo: open.taken_back > 0,
        ..Review::default()
    };
    session.review.replace(OpenReview { id, ..open });
    look_up(session, move |history| {
        Ok(Review {
            counted: history.counts(&listing, 0..listing.len().min(COUNTED_AT_ONCE))?,
            files: history.names(&listing),
            repositories: listing.repositories.clone(),
            ..review
        })
    })
    .await
}

async fn list(
    session: &Session,
    selection: Selection,
    taken_back: usize,
) -> Result<Review, Problem> {
    let listed = selection.clone();
    let listing =
        with_history(session, "reading the changes", move |it, _| it.listing(&listed)).await?;
    let title = format!(
        "{} changed {}",
        selection.name(),
        listing.summary.as_deref().unwrap_or("nothing more")
    );
    let open =
        OpenReview { id: 0, listing: listing.into(), selection: Some(selection), taken_back };
    publish(session, title, open).await
}

pub async fn open(session: &Session, extent: Extent) -> Remark {
    let wanted = extent.clone();
    let (selection, has_changes) =
        with_history(session, "reading the changes", move |history, id| {
            let selection = history.select(Some(id), &wanted)?;
            history.has_changes(&selection).map(|has_changes| (selection, has_changes))
        })
        .await?;
    if !has_changes {
        return Ok(Some(nothing_in(&selection, &extent)));
    }
    session.log.show(Event::Review(list(session, selection, 0).await?.into())).await;
    Ok(None)
}

/// `None` if it has no file.
pub async fn of_preview(
    session: &Session,
    listing: Listing,
) -> Result<Option<Box<Review>>, Problem> {
    let title = format!("this restores {}", listing.summary.as_deref().unwrap_or_default());
    let review =
        publish(session, title, OpenReview { listing: listing.into(), ..OpenReview::default() });
    Ok(Some(review.await?).filter(|review| !review.files.is_empty()).map(Box::new))
}

/// For the requests that change nothing. They are answered at once, also while a question is open.
pub async fn answer(session: &Session, review: u64, request: ReviewRequest) {
    if session.review.borrow().id != review {
        return;
    }
    let listing = session.review.borrow().listing.clone();
    let answer = look_up(session, move |history| match request {
        ReviewRequest::Open(file) => {
            let (diff, spans) = history.diff(&listing, file, MAX_DIFF_LINES)?;
            Ok(Some(Event::ReviewOpened { review, file, diff, spans }))
        }
        ReviewRequest::Count(files) => {
            let first = files.start;
            Ok(Some(Event::ReviewCounted {
                review,
                first,
                counted: history.counts(&listing, files)?,
            }))
        }
        ReviewRequest::TakeBack { .. } | ReviewRequest::Redo => Ok(None),
    });
    match answer.await {
        Ok(Some(event)) => session.log.show(event).await,
        Ok(None) => {}
        Err(problem) => session.log.complain(problem).await,
    }
}

/// Takes back a file or a hunk, or redoes that, and sends the list as it is then.
pub async fn change(session: &Session, review: u64, request: ReviewRequest) -> Remark {
    let open = session.review.borrow().clone();
    let Some(selection) = open.selection.filter(|_| open.id == review) else { return Ok(None) };
    let listed = selection.clone();
    let listing = open.listing;
    let is_redo = request == ReviewRequest::Redo;
    let request = with_history(session, "working out the undo", move |history, id| match request {
        ReviewRequest::TakeBack { file, hunk } => {
            if let Some(operation) = history.unfinished(Some(id))? {
                return Err(operation.unfinished());
            }
            let selection = history.pick(&listed, &listing, file, hunk.as_ref())?;
            Ok(Some(UndoRequest::Undo { selection, rewinds_to: None }))
        }
        _ => history.next_redo(Some(id)),
    });
    let Some(request) = request.await? else { return Ok(None) };
    let summary = access::perform(session, request, false).await?;
    let taken_back = if is_redo { open.taken_back.saturating_sub(1) } else { open.taken_back + 1 };
    let renewed = Review { follows: Some(summary), ..list(session, selection, taken_back).await? };
    session.log.show(Event::Review(renewed.into())).await;
    Ok(None)
}
