package web

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/preview"
	"github.com/sluice-engine/sluice/web/problem"
)

// maxDiffLines is how many lines of a diff are shown.
const maxDiffLines = 1000

// A bodyView is a message's bodies, formatted as the page's query string asks.
type bodyView struct {
	*inspect.Message
	// Panes has the body as received and, if a device changed it, the final body.
	Panes []bodyPane
	// As is formatted, text or hex, and Show is both or changes.
	As, Show string
	// Diff has a span for each line. DiffCut is true if it covers only the start of the bodies.
	Diff    []preview.Span
	DiffCut bool
	address url.URL
}

type bodyPane struct {
	Version inspect.BodyVersion
	Size    int32
	// Cut says that only the body's start is stored, and Erased that none of it is.
	Cut, Erased bool
	// Withheld says that the body is restricted, and that the reader is no administrator.
	Withheld bool
	preview.Preview
}

// With returns the page's address with one parameter changed.
func (b *bodyView) With(name, value string) string {
	query := b.address.Query()
	address := b.address
	query.Set(name, value)
	address.RawQuery = query.Encode()
	address.Fragment = "bodies"
	return address.String()
}

// Comparable reports whether there are two bodies to compare.
func (b *bodyView) Comparable() bool {
	return len(b.Panes) == 2 && !b.Erased && !b.Panes[1].Withheld && (!b.Cut || b.Panes[1].Shown > 0)
}

// bodies returns nil for a viewer.
func (s messageServer) bodies(r *http.Request, m *inspect.Message) (*bodyView, error) {
	if auth.CallerOf(r).Role < auth.Operator {
		return nil, nil
	}
	query := r.URL.Query()
	b := &bodyView{
		Message: m,
		As:      cmp.Or(query.Get("as"), preview.AsFormatted),
		Show:    cmp.Or(query.Get("show"), "both"),
		address: url.URL{Path: r.URL.Path, RawQuery: r.URL.RawQuery},
	}
	if !slices.Contains([]string{preview.AsFormatted, preview.AsText, preview.AsHex}, b.As) {
		return nil, problem.Invalid("a body is shown as formatted, text or hex, not %.64q", b.As)
	}
	if b.Show != "both" && b.Show != "changes" {
		return nil, problem.Invalid(`"show" is both or changes, not %.64q`, b.Show)
	}
	versions := []inspect.BodyVersion{inspect.Received}
	if m.Changed {
		versions = append(versions, inspect.Final)
	}
	for _, version := range versions {
		pane, err := s.pane(r, m, version, b.As, preview.MaxBytes)
		if err != nil {
			return nil, err
		}
		b.Panes = append(b.Panes, pane)
	}
	if b.Show == "changes" && b.Comparable() {
		b.Diff = diff(b.Panes[0].Text(), b.Panes[1].Text())
		b.DiffCut = m.Cut || b.Panes[0].More || b.Panes[1].More || len(b.Diff) > maxDiffLines
		b.Diff = b.Diff[:min(len(b.Diff), maxDiffLines)]
	} else {
		b.Show = "both"
	}
	return b, nil
}

// pane formats the first limit bytes of one of a message's bodies.
func (s messageServer) pane(r *http.Request, m *inspect.Message, version inspect.BodyVersion, as string, limit int) (bodyPane, error) {
	pane := bodyPane{Version: inspect.Received, Size: m.Size}
	if version == inspect.Final && m.Changed {
		pane = bodyPane{Version: version, Size: m.FinalSize, Cut: m.Cut}
	}
	body, err := s.as(r.Context()).Body(r.Context(), formatID(m.ID), pane.Version == inspect.Final, limit+1)
	pane.Erased = errors.Is(err, errs.ErrErased)
	pane.Withheld = errors.Is(err, errs.ErrForbidden)
	if pane.Erased || pane.Withheld {
		return pane, nil
	}
	pane.Preview = preview.New(body, pane.Cut, as, limit)
	return pane, err
}

// diff returns the lines of a unified diff, without the two header lines.
func diff(before, after string) (lines []preview.Span) {
	classes := map[byte]string{'+': "added", '-': "removed", '@': "hunk"}
	for line := range strings.Lines(udiff.Unified("", "", before+"\n", after+"\n")) {
		lines = append(lines, preview.Span{Class: classes[line[0]], Text: line})
	}
	return lines[min(len(lines), 2):]
}
