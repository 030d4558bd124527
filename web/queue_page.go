package web

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/pasted"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/humanize"
	"github.com/sluice-engine/sluice/web/route"
)

const (
	// searchStep is how long a search runs between two reports of its progress.
	searchStep = 400 * time.Millisecond
	// maxLiveSearch is the most messages that a page may examine and still refresh itself.
	maxLiveSearch = 4000
)

type queuePage struct {
	queueHead
	Listing inspect.Listing
	inspect.Page
	Display display
	// Query has the parameters that select this view, without empty values.
	Query url.Values
	// Matches is set if the total was asked for.
	Matches *inspect.Total
	// Found counts the matches and Seen the examined messages, over all steps of this page's search.
	Found, Seen int64
	// Splits is the split that the filter names, or else the newest files.
	Splits []splitRow
	Note   filterNote
	// OtherKeys are keys that resemble the filter's, if that found nothing.
	OtherKeys []string
}

func (s queueServer) showQueue(w http.ResponseWriter, r *http.Request) error {
	head, q, err := s.queueHead(r, "")
	if err != nil {
		return err
	}
	if address := s.rememberedList(r, q); address != "" {
		return route.Redirect(w, address)
	}
	query := formQuery(r)
	page := queuePage{queueHead: head, Query: without(query, jobParameter, "total", "found", "seen", "unsearched", "display", "column")}
	if query.Has("display") {
		err = s.saveDisplay(w, r, q)
		if err == nil {
			return nil
		}
	} else {
		err = s.readList(r, q, query, &page)
	}
	if err != nil {
		return s.showRefusedFilter(w, r, q, page, err)
	}
	return s.render(w, r, http.StatusOK, "queue", page)
}

// showRefusedFilter shows the page without messages, and with the error beside the filter.
func (s queueServer) showRefusedFilter(w http.ResponseWriter, r *http.Request, q *operate.Queue, page queuePage, refusal error) error {
	status, note, ok := refusedFilter(refusal)
	if !ok {
		return refusal
	}
	// The form must not send again what it has no input to correct.
	shown := queuePage{queueHead: page.queueHead, Query: without(page.Query, "cursor"), Note: note}
	shown.Listing.Cause = shown.Query.Get("cause")
	if state := record.State(shown.Query.Get("state")); slices.Contains(record.States(), state) {
		shown.Listing.State = state
	} else {
		shown.Query.Del("state")
	}
	if _, err := parseOrder(shown.Query.Get("order")); err != nil {
		shown.Query.Del("order")
	}
	if _, err := s.chooseDisplay(r, q, shown.Query); err != nil {
		shown.Query = without(shown.Query, "columns", "limit")
	}
	var err error
	if shown.Display, err = s.chooseDisplay(r, q, shown.Query); err != nil {
		return err
	}
	if err := s.render(w, r, status, "queue", shown); err != nil {
		return err
	}
	return alreadyShown{refusal}
}

// readList fills a page with the messages that query selects.
func (s queueServer) readList(r *http.Request, q *operate.Queue, query url.Values, page *queuePage) (err error) {
	if page.Listing, err = parseListing(query); err != nil {
		return err
	}
	if page.Display, err = s.chooseDisplay(r, q, query); err != nil {
		return err
	}
	found, _ := strconv.ParseUint(query.Get("found"), 10, 31) // a first step has neither
	seen, _ := strconv.ParseUint(query.Get("seen"), 10, 62)
	page.Listing.Limit = max(1, page.Display.PageSize-int(found))
	page.Listing.Timeout = searchStep
	if page.Page, err = q.Messages(r.Context(), page.Listing); err != nil {
		return err
	}
	if page.Listing.Backward() && page.PrevCursor == "" && !query.Has("seen") {
		// Paging back has reached the start, so this is the first page, and is filled as that.
		page.Query.Del("cursor")
		return s.readList(r, q, without(query, "cursor"), page)
	}
	page.Found = int64(found) + int64(len(page.Messages))
	page.Seen = int64(seen) + int64(page.Examined)
	unsearched, _ := strconv.ParseUint(query.Get("unsearched"), 10, 31)
	page.Unsearched += int64(unsearched)
	page.Note = periodNote(page.Path(), page.Query, page.Listing.Since, page.Listing.Until)
	if query.Has("total") {
		total, err := q.Count(r.Context(), page.Listing.Filter)
		if err != nil {
			return err
		}
		page.Matches = &total
	}
	if page.Listing.Key != "" && len(page.Messages) == 0 && page.Listing.Cursor == "" {
		if page.OtherKeys, err = otherKeys(r, q, page.Listing.Key); err != nil {
			return err
		}
	}
	page.Splits, err = splitsOfList(r, q, page.Listing.Filter)
	return err
}

// otherKeys returns the keys that someone may have meant by key.
func otherKeys(r *http.Request, q *operate.Queue, key string) ([]string, error) {
	keys, err := q.KeysLike(r.Context(), key)
	if trimmed := pasted.Trim(key); !slices.Contains(keys, trimmed) {
		keys = append(keys, trimmed)
	}
	return slices.DeleteFunc(keys, func(other string) bool { return other == key }), err
}

func splitsOfList(r *http.Request, q *operate.Queue, f record.Filter) ([]splitRow, error) {
	if f.Split != "" {
		named, err := q.Split(r.Context(), f)
		return splitRows(named), err
	}
	newest, err := q.Files(r.Context(), shownFiles)
	return splitRows(newest), err
}

func (p queuePage) address(query url.Values) string {
	return (&url.URL{Path: p.Path(), RawQuery: query.Encode()}).String()
}

// With returns the address of this view's first page, with one parameter
// changed, or removed if value is empty.
func (p queuePage) With(name, value string) string {
	query := without(p.Query, "cursor", name)
	if value != "" {
		query.Set(name, value)
	}
	return p.address(query)
}

// Unfiltered returns the address of the whole tab.
func (p queuePage) Unfiltered() string {
	p.Query = without(p.FilterHidden(), filterParameters()...)
	return p.With("state", string(p.Listing.State))
}

// Counted returns the address of this page with its total.
func (p queuePage) Counted() string {
	query := maps.Clone(p.Query)
	query.Set("total", "1")
	return p.address(query)
}

// ContinueCursor is the cursor from which an unfinished search continues.
func (p queuePage) ContinueCursor() string {
	if p.Listing.Backward() {
		return p.PrevCursor
	}
	return p.NextCursor
}

// NextStep returns the address that gives the rest of an unfinished page.
func (p queuePage) NextStep() string {
	query := maps.Clone(p.Query)
	query.Set("cursor", p.ContinueCursor())
	query.Set("found", strconv.FormatInt(p.Found, 10))
	query.Set("seen", strconv.FormatInt(p.Seen, 10))
	if p.Unsearched > 0 {
		query.Set("unsearched", strconv.FormatInt(p.Unsearched, 10))
	}
	return p.address(query)
}

// FilterHidden returns the hidden inputs of the filter form.
func (p queuePage) FilterHidden() url.Values {
	query := without(p.Query, "cursor", "since", "until", "key", "device", "reason", "cause", "q")
	maps.DeleteFunc(query, func(name string, _ []string) bool { return strings.HasPrefix(name, fieldPrefix) })
	return query
}

// DisplayHidden returns the hidden inputs of the form that chooses a display.
func (p queuePage) DisplayHidden() url.Values { return without(p.Query, "columns", "limit") }

func (p queuePage) Filtered() bool { return p.Listing.Narrows() || p.Note.Problem != "" }

// Searches reports whether the page is too expensive to refresh automatically.
func (p queuePage) Searches() bool {
	return len(p.Listing.Contains) > 0 || p.Unfinished || p.Seen > max(maxLiveSearch, p.Found) || p.Seen > int64(p.Examined)
}

func (p queuePage) Total() (total int64) {
	for _, state := range record.States() {
		total += p.Queue.Counts.Of(state)
	}
	return total
}

func (queuePage) Heading(c config.Column) string {
	return cmp.Or(c.Field, strings.ToUpper(c.Name[:1])+strings.ReplaceAll(c.Name[1:], "_", " "))
}

// Latency is the time from a message's arrival to its outcome. It is empty for a waiting or shelved message.
func (queuePage) Latency(m record.Summary) string {
	if m.State.Waits() || m.State == record.Shelved {
		return ""
	}
	took := m.TriedAt.Sub(m.ReceivedAt)
	if took < time.Minute {
		return humanize.Micros(took.Microseconds())
	}
	return strings.TrimPrefix(humanize.Relative(took), "in ")
}
