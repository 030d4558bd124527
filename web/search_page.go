package web

import (
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/pasted"
	"github.com/sluice-engine/sluice/internal/record"
)

const (
	searchLimit = 100
	// matchesShown is how many of one trace's matches are listed.
	matchesShown = 5
)

type searchPage struct {
	Term   string
	Traces []traceMatches
	result inspect.Found
	// Numbered is the message whose own number is Term, or nil.
	Numbered *record.Hit
	// Prefixed and Containing are as in [inspect.Found].
	Prefixed, Containing []record.Hit
	// Found counts the matches, and Full says that there may be older ones.
	Found int64
	Full  bool
	// Queues lists where the search looked, if it found nothing.
	Queues []searchedQueue
}

func (p searchPage) TraceCount() int64 { return int64(len(p.Traces)) }

// traceMatches are the matches in one trace, oldest first.
type traceMatches []record.Hit

func (h traceMatches) First() record.Hit   { return h[0] }
func (h traceMatches) Shown() traceMatches { return h[:min(len(h), matchesShown)] }
func (h traceMatches) More() int64         { return int64(len(h) - len(h.Shown())) }

// byTrace groups matches by trace. found is newest first, and the trace with the newest match comes first.
func byTrace(found []record.Hit) (traces []traceMatches) {
	for _, m := range found {
		i := slices.IndexFunc(traces, func(h traceMatches) bool { return h[0].TraceID == m.TraceID })
		if i < 0 {
			i = len(traces)
			traces = append(traces, nil)
		}
		traces[i] = slices.Insert(traces[i], 0, m)
	}
	return traces
}

type searchedQueue struct {
	Channel string   `json:"channel"`
	Name    string   `json:"queue"`
	Fields  []string `json:"fields"`
}

// searched lists where a search looks.
func (s messageServer) searched(r *http.Request) (queues []searchedQueue, err error) {
	channels, err := s.as(r.Context()).Noting(nil).Channels(r.Context())
	for _, c := range channels {
		for _, d := range c.Devices {
			if d.Queue != nil {
				queues = append(queues, searchedQueue{Channel: c.Name, Name: d.Name, Fields: append([]string{}, d.Queue.Fields...)})
			}
		}
	}
	return queues, err
}

func (s messageServer) search(r *http.Request, in *operate.Operator) (page searchPage, err error) {
	term := r.URL.Query().Get("q")
	page.Term = pasted.Trim(term)
	if page.Term == "" {
		return page, nil
	}
	limit := min(searchLimit, s.node.Options().MaxPage)
	found, err := in.Search(r.Context(), term, limit)
	if err != nil {
		return page, err
	}
	page.result = found
	page.Traces = byTrace(found.Hits)
	page.Found = int64(len(found.Hits))
	page.Full = len(found.Hits) == limit
	page.Prefixed = found.Prefixed
	page.Containing = found.Containing
	// The page only links to this message, so the audit log does not list it.
	page.Numbered, err = in.Noting(nil).Numbered(r.Context(), term)
	return page, err
}

// namesTrace reports whether a text is a trace's id.
func namesTrace(term string, trace [16]byte) bool {
	return strings.EqualFold(strings.ReplaceAll(term, "-", ""), formatTrace(trace))
}

// showSearch shows the trace itself if only one matches. So a page that found nothing turns into the timeline when
// the message arrives.
func (s messageServer) showSearch(w http.ResponseWriter, r *http.Request) error {
	page, err := s.search(r, s.as(r.Context()))
	if err != nil {
		return err
	}
	if len(page.Traces) == 1 {
		if id := page.Traces[0].First().TraceID; !page.Full || page.Traces[0].First().Matched == record.MatchedTraceID {
			return s.renderTrace(w, r, formatTrace(id), page)
		}
	}
	if page.Found == 0 {
		if page.Queues, err = s.searched(r); err != nil {
			return err
		}
	}
	return s.render(w, r, http.StatusOK, "search", page)
}
