package web

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/problem"
)

type tracePage struct {
	*inspect.Trace
	// Term is the search that led here, if one did, and Others counts the other traces that it found.
	Term   string
	Others int64
	// Numbered is the message whose own number is Term, or nil.
	Numbered *record.Hit
	Hops     []hop
	// Bodies are those of the trace's main message. They are nil for a viewer.
	Bodies *bodyView
}

func (p tracePage) SplitRows() []splitRow { return splitRows(p.Splits) }

func (p tracePage) Hidden() int64 { return p.Seen - int64(len(p.Hops)) }

// parseFocus returns the id in the query parameter "message", if there is one. The trace shows that message first.
func parseFocus(r *http.Request) ([]int64, error) {
	text := r.URL.Query().Get("message")
	if text == "" {
		return nil, nil
	}
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return nil, problem.Invalid("%.64q is not a message's id", text)
	}
	return []int64{id}, nil
}

func (s messageServer) showTrace(w http.ResponseWriter, r *http.Request) error {
	// The page shows only a part of what is found, and the trace notes that part for the audit log.
	found, err := s.search(r, s.as(r.Context()).Noting(nil))
	if err != nil {
		return err
	}
	return s.renderTrace(w, r, chi.URLParam(r, "id"), found)
}

func (s messageServer) renderTrace(w http.ResponseWriter, r *http.Request, id string, found searchPage) error {
	focus, err := parseFocus(r)
	if err != nil {
		return err
	}
	var page tracePage
	var result inspect.Found
	marked := slices.Clone(focus)
	for _, h := range found.Traces {
		if !namesTrace(id, h.First().TraceID) {
			continue
		}
		// The page answers the search only if this trace matches it.
		page = tracePage{Term: found.Term, Others: found.TraceCount() - 1, Numbered: found.Numbered}
		result = found.result
		for _, m := range h {
			if m.Matched != record.MatchedTraceID {
				marked = append(marked, m.ID)
			}
		}
	}
	if page.Trace, err = s.as(r.Context()).Answer(r.Context(), id, result, focus...); err != nil {
		return err
	}
	markMatches := slices.ContainsFunc(page.Messages, func(m *inspect.Message) bool { return !slices.Contains(marked, m.ID) })
	for _, m := range page.Messages {
		next, err := s.newHop(r, m)
		if err != nil {
			return err
		}
		next.Matched = markMatches && slices.Contains(marked, m.ID)
		page.Hops = append(page.Hops, next)
	}
	indent(page.Hops)
	if page.Bodies, err = s.bodies(r, page.Subject); err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "trace", page)
}

// maxDepth is how far the outline of a trace is indented.
const maxDepth = 6

func indent(hops []hop) {
	depths := map[int64]int{}
	for i, h := range hops {
		hops[i].Indent = strings.Repeat("\u2003", min(depths[h.Parent], maxDepth))
		depths[h.ID] = depths[h.Parent] + 1
	}
}
