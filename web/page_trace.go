package web

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/engine"
)

type tracePage struct {
	*engine.Trace
	// Term is the search that led here, if one did, and Others counts the other traces that it found.
	Term   string
	Others int64
	Legs   []leg
	// Bodies are the subject's. A viewer has none.
	Bodies *bodyView
}

func (p tracePage) Hidden() int64 { return p.Seen - int64(len(p.Legs)) }

// parseFocus returns the message that an address asks a trace to follow, if it names one.
func parseFocus(r *http.Request) ([]int64, error) {
	text := r.URL.Query().Get("message")
	if text == "" {
		return nil, nil
	}
	id, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return nil, invalid("%.64q is not a message's id", text)
	}
	return []int64{id}, nil
}

func (s *Server) showTrace(w http.ResponseWriter, r *http.Request) error {
	found, err := s.search(r)
	if err != nil {
		return err
	}
	return s.drawTrace(w, r, chi.URLParam(r, "id"), found)
}

func (s *Server) drawTrace(w http.ResponseWriter, r *http.Request, id string, found searchPage) error {
	focus, err := parseFocus(r)
	if err != nil {
		return err
	}
	page := tracePage{Term: found.Term}
	for _, h := range found.Traces {
		if !namesTrace(id, h.First().TraceID) {
			page.Others++
		} else if !namesTrace(found.Term, h.First().TraceID) {
			for _, m := range h {
				focus = append(focus, m.ID)
			}
		}
	}
	if page.Trace, err = s.engine.Trace(r.Context(), id, focus...); err != nil {
		return err
	}
	if err := s.viewed(r, "trace", formatTrace(page.ID)); err != nil {
		return err
	}
	marks := slices.ContainsFunc(page.Messages, func(m *engine.Message) bool { return !slices.Contains(focus, m.ID) })
	for _, m := range page.Messages {
		l, err := s.newLeg(r, m)
		if err != nil {
			return err
		}
		l.Asked = marks && slices.Contains(focus, m.ID)
		page.Legs = append(page.Legs, l)
	}
	indent(page.Legs)
	if page.Bodies, err = s.bodies(r, page.Subject); err != nil {
		return err
	}
	return s.render(w, r, http.StatusOK, "trace", page)
}

// maxDepth is how far the outline of a trace is indented.
const maxDepth = 6

func indent(legs []leg) {
	depths := map[int64]int{}
	for i, l := range legs {
		legs[i].Indent = strings.Repeat("\u2003", min(depths[l.Parent], maxDepth))
		depths[l.ID] = depths[l.Parent] + 1
	}
}
