package inspect

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/engine/cursor"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/internal/pasted"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/repository"
	"github.com/sluice-engine/sluice/repository/search"
)

// maxSimilar is the most messages in each list of similar ones.
const maxSimilar = 20

// Found is the result of a search. Only Hits answer it.
type Found struct {
	Term string
	// Hits are the newest messages whose trace id, source id or declared field is the term.
	Hits []record.Hit
	// Prefixed have a value that starts with the term. It is empty if there are Hits.
	Prefixed []record.Hit
	// Containing are other, unfinished messages that have the term inside a field. One of them may be the
	// message that is meant, even if there are Hits.
	Containing []record.Hit
}

// Search looks for term in all channels. It ignores letter case and surrounding spaces. A limit of 0 is 50.
func (in *Inspector) Search(ctx context.Context, term string, limit int) (found Found, err error) {
	limit, err = in.pageSize(limit)
	if err != nil {
		return found, err
	}
	if pasted.Trim(term) == "" {
		return found, errs.New(errs.ErrInvalid, "say what to search for: a field's value, an id, a trace id or a source's message id")
	}
	found.Term = term
	found.Hits, err = in.redactHits(search.ByTerm(ctx, in.db, term, limit))
	if err != nil {
		return found, err
	}
	limit = min(limit, maxSimilar)
	if len(found.Hits) == 0 {
		found.Prefixed, err = in.redactHits(search.ByPrefix(ctx, in.db, term, limit))
		if err != nil {
			return found, err
		}
	}
	// A message is listed once, so those that are listed already do not count towards the limit.
	listed := slices.Concat(found.Hits, found.Prefixed)
	containing, err := search.OpenContaining(ctx, in.db, term, limit+len(listed))
	containing = slices.DeleteFunc(containing, func(h record.Hit) bool {
		return slices.ContainsFunc(listed, func(other record.Hit) bool { return other.ID == h.ID })
	})
	found.Containing, err = in.redactHits(containing[:min(len(containing), limit)], err)
	return found, err
}

// Numbered returns the message whose own number is term, or nil. That is often a coincidence, so it is no answer to a search.
func (in *Inspector) Numbered(ctx context.Context, term string) (*record.Hit, error) {
	id := cursor.ParseID(strings.TrimPrefix(pasted.Trim(term), "#"))
	if id == 0 {
		return nil, nil
	}
	d, err := search.Message(ctx, in.db, id)
	if errors.Is(err, repository.ErrNotFound) {
		return nil, nil
	}
	return &record.Hit{Summary: in.policy.summary(d.Summary), Matched: record.MatchedID}, errs.Database(err)
}

// redactHits takes the results of a query, and returns them as the role may see them.
func (in *Inspector) redactHits(hits []record.Hit, err error) ([]record.Hit, error) {
	for i := range hits {
		hits[i].Summary = in.policy.summary(hits[i].Summary)
	}
	return hits, errs.Database(err)
}

// KeysLike returns keys of the queue's recent and unfinished messages that equal key if letter case and spaces are
// ignored. They include key itself, if it is in use.
func (q *Queue) KeysLike(ctx context.Context, key string) ([]string, error) {
	keys, err := search.KeysLike(ctx, q.db, q.ID, key)
	return keys, errs.Database(err)
}
