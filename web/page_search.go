package web

import (
	"net/http"
	"slices"
	"strings"

	"github.com/sluice-engine/sluice/repository"
)

const (
	searchLimit = 100
	// hitsShown is how many of one trace's matches are listed.
	hitsShown = 5
)

type searchPage struct {
	Term   string
	Traces []hits
	// Found counts the matches, and Full says that there may be older ones.
	Found int64
	Full  bool
	// Queues tell, after a miss, where the search looked.
	Queues []searchedQueue
}

func (p searchPage) TraceCount() int64 { return int64(len(p.Traces)) }

// hits are the matches in one trace, oldest first.
type hits []repository.Summary

func (h hits) First() repository.Summary { return h[0] }
func (h hits) Shown() hits               { return h[:min(len(h), hitsShown)] }
func (h hits) More() int64               { return int64(len(h) - len(h.Shown())) }

// byTrace groups matches, which come newest first, and puts the trace with the newest first.
func byTrace(found []repository.Summary) (traces []hits) {
	for _, m := range found {
		i := slices.IndexFunc(traces, func(h hits) bool { return h[0].TraceID == m.TraceID })
		if i < 0 {
			i, traces = len(traces), append(traces, nil)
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
func (s *Server) searched(r *http.Request) (queues []searchedQueue, err error) {
	channels, err := s.engine.Channels(r.Context())
	for _, c := range channels {
		for _, d := range c.Devices {
			if d.Queue != nil {
				queues = append(queues, searchedQueue{c.Name, d.Name, append([]string{}, d.Queue.Fields...)})
			}
		}
	}
	return queues, err
}

func (s *Server) search(r *http.Request) (page searchPage, err error) {
	if page.Term = searchTerm(r); page.Term == "" {
		return page, nil
	}
	limit := min(searchLimit, s.engine.Options().MaxPage)
	found, err := s.engine.Search(r.Context(), page.Term, limit)
	page.Traces, page.Found, page.Full = byTrace(found), int64(len(found)), len(found) == limit
	return page, err
}

// namesTrace reports whether a search term is a trace's id.
func namesTrace(term string, trace [16]byte) bool {
	return strings.EqualFold(strings.ReplaceAll(term, "-", ""), formatTrace(trace))
}

// showSearch draws a single trace in place of the list, so that a live miss turns into the timeline when the message comes.
func (s *Server) showSearch(w http.ResponseWriter, r *http.Request) error {
	page, err := s.search(r)
	if err != nil {
		return err
	}
	if len(page.Traces) == 1 {
		if id := page.Traces[0].First().TraceID; !page.Full || namesTrace(page.Term, id) {
			return s.drawTrace(w, r, formatTrace(id), page)
		}
	}
	if page.Found == 0 {
		if page.Queues, err = s.searched(r); err != nil {
			return err
		}
	}
	return s.render(w, r, http.StatusOK, "search", page)
}
