package web

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"slices"

	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/preview"
	"github.com/sluice-engine/sluice/web/problem"
)

// A bodyView is a message's bodies, formatted as the page's query string asks.
type bodyView struct {
	*inspect.Message
	// Panes has the body as received and, if a device changed it, the final body.
	Panes []bodyPane
	// As is formatted, text or hex, and Show is both or changes.
	As, Show string
	Diff     preview.Diff
	address  url.URL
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
	if b.Show != "changes" || !b.Comparable() {
		b.Show = "both"
		return b, nil
	}
	before, err := s.body(r, m, inspect.Received, preview.MaxCompared)
	if err != nil {
		return nil, err
	}
	after, err := s.body(r, m, inspect.Final, preview.MaxCompared)
	b.Diff = preview.NewDiff(before, after, b.As)
	return b, err
}

// body reads the first limit bytes of one of a message's bodies.
func (s messageServer) body(r *http.Request, m *inspect.Message, version inspect.BodyVersion, limit int) (preview.Body, error) {
	content, err := s.as(r.Context()).Content(r.Context(), m, version, limit)
	return previewBody(content), err
}

func previewBody(c inspect.Content) preview.Body {
	return preview.Body{Bytes: c.Bytes, Charset: c.Charset, Cut: c.IsCut()}
}

// pane formats the first limit bytes of one of a message's bodies.
func (s messageServer) pane(r *http.Request, m *inspect.Message, version inspect.BodyVersion, as string, limit int) (bodyPane, error) {
	pane := bodyPane{Version: inspect.Received, Size: m.Size}
	if version == inspect.Final && m.Changed {
		pane = bodyPane{Version: version, Size: m.FinalSize, Cut: m.Cut}
	}
	content, err := s.as(r.Context()).Content(r.Context(), m, pane.Version, limit+1)
	return pane.filled(content, err, as, limit)
}

// filled returns the pane with a preview of the content. err is the error from reading that.
func (p bodyPane) filled(content inspect.Content, err error, as string, limit int) (bodyPane, error) {
	p.Erased = errors.Is(err, errs.ErrErased)
	p.Withheld = errors.Is(err, errs.ErrForbidden)
	if p.Erased || p.Withheld {
		return p, nil
	}
	p.Preview = preview.New(previewBody(content), as, limit)
	return p, err
}
