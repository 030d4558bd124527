package web

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/sluice-engine/sluice/engine"
)

// maxDiffLines is how many lines of a diff are shown.
const maxDiffLines = 1000

// A bodyView is a message's bodies, in the way that the page's address asks for.
type bodyView struct {
	*engine.Message
	// Panes are as received and, if a device changed that, as it left.
	Panes []bodyPane
	// As is formatted, text or hex, and Show is both or changes.
	As, Show string
	// Diff has a span for each line. DiffCut says that it covers only the start of the bodies.
	Diff    []span
	DiffCut bool
	address url.URL
}

type bodyPane struct {
	Version engine.Version
	Size    int32
	// Cut says that only the body's start is stored, and Erased that none of it is.
	Cut, Erased bool
	// Withheld says that the body is restricted, and that the reader is no administrator.
	Withheld bool
	preview
}

// With returns the page's address with one parameter changed.
func (b *bodyView) With(name, value string) string {
	address, query := b.address, b.address.Query()
	query.Set(name, value)
	address.RawQuery, address.Fragment = query.Encode(), "bodies"
	return address.String()
}

// Comparable reports whether there are two bodies to tell apart.
func (b *bodyView) Comparable() bool {
	return len(b.Panes) == 2 && !b.Erased && !b.Panes[1].Withheld && (!b.Cut || b.Panes[1].Shown > 0)
}

// bodies returns nil for a viewer.
func (s *Server) bodies(r *http.Request, m *engine.Message) (*bodyView, error) {
	if caller(r).Role < operator {
		return nil, nil
	}
	query := r.URL.Query()
	b := &bodyView{Message: m, As: cmp.Or(query.Get("as"), asFormatted), Show: cmp.Or(query.Get("show"), "both"), address: url.URL{Path: r.URL.Path, RawQuery: r.URL.RawQuery}}
	if !slices.Contains([]string{asFormatted, asText, asHex}, b.As) {
		return nil, invalid("a body is shown as formatted, text or hex, not %.64q", b.As)
	}
	if b.Show != "both" && b.Show != "changes" {
		return nil, invalid(`"show" is both or changes, not %.64q`, b.Show)
	}
	versions := []engine.Version{engine.Received}
	if m.Changed {
		versions = append(versions, engine.Final)
	}
	for _, version := range versions {
		pane, err := s.pane(r, m, version, b.As, maxPreview)
		if err != nil {
			return nil, err
		}
		b.Panes = append(b.Panes, pane)
	}
	if b.Show == "changes" && b.Comparable() {
		b.Diff = diff(b.Panes[0].text(), b.Panes[1].text())
		b.DiffCut = m.Cut || b.Panes[0].More || b.Panes[1].More || len(b.Diff) > maxDiffLines
		b.Diff = b.Diff[:min(len(b.Diff), maxDiffLines)]
	} else {
		b.Show = "both"
	}
	return b, nil
}

// pane lays out the first limit bytes of one of a message's bodies.
func (s *Server) pane(r *http.Request, m *engine.Message, version engine.Version, as string, limit int) (bodyPane, error) {
	pane := bodyPane{Version: engine.Received, Size: m.Size}
	if version == engine.Final && m.Changed {
		pane = bodyPane{Version: version, Size: m.FinalSize, Cut: m.Cut}
	}
	body, err := s.engine.Body(r.Context(), formatID(m.ID), pane.Version == engine.Final, limit+1)
	pane.Erased, pane.Withheld = errors.Is(err, engine.ErrErased), errors.Is(err, engine.ErrForbidden)
	if pane.Erased || pane.Withheld {
		return pane, nil
	}
	pane.preview = newPreview(body, pane.Cut, as, limit)
	return pane, err
}

// diff returns the lines of a unified diff, without the two that would name files.
func diff(before, after string) (lines []span) {
	classes := map[byte]string{'+': "added", '-': "removed", '@': "hunk"}
	for line := range strings.Lines(udiff.Unified("", "", before+"\n", after+"\n")) {
		lines = append(lines, span{classes[line[0]], line})
	}
	return lines[min(len(lines), 2):]
}
