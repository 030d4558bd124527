package http

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/poll"
	"github.com/sluice-engine/sluice/internal/network/httpcall"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// maxCursorSize limits a cursor and a link, which are stored with each page.
const maxCursorSize = 64 << 10

// A page is a successful reply to a poll.
type page struct {
	reply *reply
	// input carries $cursor to jq.
	input   *devices.Message
	invalid invalidBytes
}

// A fetchError says that a request got no answer, or one that is not a 2xx.
type fetchError struct {
	error
	retryAt time.Time
	// isRefusal says that the request itself is at fault, so the same request will not work later.
	isRefusal bool
}

func (e fetchError) Unwrap() error { return e.error }

// fetch reads the page at a link, or if that is empty, the one at the URL of the settings.
func (p *poller) fetch(ctx context.Context, cursor devices.Value, link string) (page, error) {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout)
	defer cancel()
	input := query.PollInput(cursor)
	request, err := p.request(ctx, input, link)
	if err != nil {
		return page{}, err
	}
	r, failure := p.sender.sendWithAuth(request)
	switch {
	case r == nil:
		return page{}, fetchError{error: errors.New(failure.Reason), retryAt: failure.Until}
	case !r.succeeded():
		detail := strings.TrimLeft(strings.TrimPrefix(p.sender.describe(r), r.statusText()), ": ")
		cause := poll.QuotingError{Summary: r.statusText(), Detail: detail}
		retryAt := httpcall.RetryAfter(r.Header)
		isRefusal := r.StatusCode/100 == 4 && !httpcall.IsOutageStatus(r.StatusCode) && retryAt.IsZero()
		return page{}, fetchError{error: cause, retryAt: retryAt, isRefusal: isRefusal}
	case r.readErr != nil:
		return page{}, r.wrap(r.readErr)
	case r.isUnexpectedHTML():
		return page{}, r.wrap(errUnexpectedHTML)
	}
	if p.env.Charset != "" {
		r.setCharset(p.env.Charset)
	}
	return page{reply: r, input: input, invalid: r.hideInvalidBytes()}, nil
}

func (p *poller) request(ctx context.Context, input *devices.Message, link string) (*http.Request, error) {
	request, _, err := p.sender.request(ctx, input)
	if err != nil || link == "" {
		return request, err
	}
	// The link was stored earlier, and the settings may have changed since.
	u, err := resolveLink(request.URL, link)
	if err != nil {
		return nil, fetchError{error: err, isRefusal: true}
	}
	request.URL = u
	request.Method = http.MethodGet
	request.ContentLength = 0
	request.GetBody = func() (io.ReadCloser, error) { return http.NoBody, nil }
	return request, nil
}

// evaluate runs one of the settings' programs on a page.
func (p *poller) evaluate(pg page, setting string, program devices.Expression, run func(input *devices.Message) error) error {
	if err := p.sender.evaluate(pg.reply, pg.input, program, run); err != nil {
		summary := pg.reply.wrap(errors.New(setting + " cannot be read"))
		return poll.QuotingError{Summary: summary.Error(), Detail: err.Error()}
	}
	return nil
}

// A turn is what a page says about the next one.
type turn struct {
	// cursor and link are empty if the page has none. more is nil without the setting.
	cursor devices.Value
	link   string
	// shownLink is link without the token of the request, which some APIs repeat there.
	shownLink string
	more      *bool
}

func (p *poller) turnOf(ctx context.Context, pg page) (t turn, err error) {
	t.cursor, err = p.valueOf(ctx, pg, "cursor", p.PollConfig.Cursor)
	if err != nil {
		return t, err
	}
	if p.More != nil && pg.reply.StatusCode != http.StatusNoContent {
		t.more = new(bool)
		err = p.evaluate(pg, "more", p.More, func(input *devices.Message) (err error) {
			*t.more, err = p.More.Test(ctx, input)
			return err
		})
		if err != nil || !*t.more {
			return t, err
		}
	}
	t.link, err = p.linkOf(ctx, pg)
	t.shownLink = pg.reply.credential.secrets.String(t.link)
	return t, err
}

// linkOf returns the whole URL of the next page, or "".
func (p *poller) linkOf(ctx context.Context, pg page) (string, error) {
	link := nextLink(pg.reply.Header.Values("Link"))
	if p.Next != nil {
		value, err := p.valueOf(ctx, pg, "next", p.Next)
		if err != nil {
			return "", err
		}
		if value.Data != "" && value.Type != devices.TypeText {
			return "", pg.reply.wrap(fmt.Errorf("next must give a link or null, and %s gave no string; for a token or a page number, use cursor", p.Next))
		}
		link = value.Data
	}
	if link == "" {
		return "", nil
	}
	u, err := resolveLink(pg.reply.Request.URL, link)
	if err != nil {
		return "", pg.reply.wrap(err)
	}
	return u.String(), nil
}

// valueOf returns the result of a program on a page. It is empty for null and false, and if there is no program or no content.
func (p *poller) valueOf(ctx context.Context, pg page, setting string, program devices.Expression) (value devices.Value, err error) {
	if program == nil || pg.reply.StatusCode == http.StatusNoContent {
		return value, nil
	}
	err = p.evaluate(pg, setting, program, func(input *devices.Message) (err error) {
		value, _, err = program.Value(ctx, input)
		return err
	})
	if len(value.Data) > maxCursorSize {
		return devices.Value{}, pg.reply.wrap(fmt.Errorf("%s gave more than 64 KB", setting))
	}
	if _, isInvalid := pg.invalid.restore([]byte(value.Data)); isInvalid {
		return devices.Value{}, pg.reply.wrap(fmt.Errorf("%s has bytes that are not UTF-8: set charset on the source", setting))
	}
	if value == devices.JSON("false") {
		return devices.Value{}, err
	}
	return value, err
}
