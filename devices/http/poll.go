package http

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/internal/poll"
	"github.com/sluice-engine/sluice/internal/sandbox/query"
)

// maxEmptyPages is how many pages in a row may bring nothing before the poll ends. The next poll
// goes on from there. Some APIs give a new cursor or link with every reply, even an empty one.
const maxEmptyPages = 5

// A poller is an http-poll source.
type poller struct {
	PollConfig
	*poll.Loop
	env    devices.Env
	sender *sender
	// address is the host and the path of the URL. origin also has the settings that identify an item.
	address, origin string
	// remember is how long the items' ids are kept after an API has last listed them.
	remember time.Duration
}

// paging is the part of the stored state that only http-poll has.
type paging struct {
	// IsJSON says that the cursor is JSON, such as a number, and not a string.
	IsJSON bool `json:"is_json,omitempty"`
	// Link is the page to read next. It is empty if that is the URL of the settings.
	Link string `json:"link,omitempty"`
	// ShownLink is Link without a token.
	ShownLink string `json:"shown_link,omitempty"`
	// First is the cursor with which the linked pages began, for when Link has expired.
	First devices.Value `json:"first,omitzero"`
}

func openPoller(c PollConfig, env devices.Env) (devices.Source, error) {
	times, err := c.Times(time.Minute)
	if err != nil {
		return nil, err
	}
	u, err := sampleURL(c.URL)
	if err != nil {
		return nil, err
	}
	if c.Items == nil {
		c.Items, err = query.Compile(".", query.Limits{Depth: env.MaxDepth})
		if err != nil {
			return nil, err
		}
	}
	s, err := connectSender(c.sendConfig(), env)
	if err != nil {
		return nil, err
	}
	// A secret in the path must not be stored, and may be replaced.
	address := env.Redact(strings.ToLower(u.Hostname()) + u.EscapedPath())
	origin := address + " with the id " + env.Redact(c.ID.String())
	if c.Version != nil {
		origin += " and the version " + env.Redact(c.Version.String())
	}
	return &poller{
		PollConfig: c, Loop: poll.NewLoop(env, times), env: env, sender: s,
		address: address, origin: origin, remember: max(poll.LongMemory, 4*times.LongestWait()),
	}, nil
}

// Close ends the connections that were kept for reuse.
func (p *poller) Close() error { return p.sender.Close() }

// Cursor implements [devices.CursorKeeper]. Without the setting cursor, it is the link to the next page.
func (p *poller) Cursor(value string) string {
	state := poll.Decode[paging](pollType, value)
	if p.PollConfig.Cursor == nil {
		return state.Extra.ShownLink
	}
	return state.Cursor
}

// ResetCursor implements [devices.CursorKeeper].
func (p *poller) ResetCursor(value string, reset devices.CursorReset) (string, error) {
	if p.PollConfig.Cursor == nil && reset.Cursor != "" {
		return "", errors.New("this source follows links, so it can only go back to its first page: leave the cursor empty")
	}
	old := poll.Decode[paging](pollType, value)
	next, err := old.Reset(reset)
	next.Extra.IsJSON = wholeNumber.MatchString(reset.Cursor) && (old.Extra.IsJSON || old.Cursor == "")
	return next.Encode(), err
}

var wholeNumber = regexp.MustCompile(`^(0|-?[1-9]\d*)$`)

// Run implements [devices.Source].
func (p *poller) Run(ctx context.Context, emit devices.Emit) error {
	r := &pollRun{poller: p, emit: emit, progress: poll.NewProgress[paging](pollType, p.env.State)}
	return r.progress.Run(ctx, p.Loop, r.step)
}

// A pollRun is one run of a [poller].
type pollRun struct {
	*poller
	emit     devices.Emit
	progress *poll.Progress[paging]
	// listed has a digest of each page of the current poll. emptyPages counts those in a row that have brought nothing.
	listed     map[string]bool
	emptyPages int
}

// step stores one page, and moves on to the next.
func (r *pollRun) step(ctx context.Context, _ bool) (result poll.Result, err error) {
	defer func() {
		if !result.More {
			r.listed = nil
			r.emptyPages = 0
		}
	}()
	if err := r.load(ctx); err != nil {
		return result, err
	}
	hold, err := r.env.Memory.Take(ctx, devices.MB)
	if err != nil {
		return result, err
	}
	defer hold.Release()

	page, err := r.fetch(ctx, r.cursor(), r.progress.Extra.Link)
	if failure, ok := errors.AsType[fetchError](err); ok {
		result.RetryAt = failure.retryAt
		if failure.isRefusal && r.progress.Extra.Link != "" {
			return result, r.dropLink(ctx, err)
		}
	}
	if err != nil {
		return result, err
	}
	hold.Resize(2 * devices.Size(len(page.reply.body)))
	items, err := r.itemsOf(ctx, page, r.progress.MessageOrigin(r.address))
	if err != nil {
		return result, err
	}
	result.Found, err = poll.Store(ctx, r.emit, items)
	if err != nil {
		return result, err
	}
	turn, err := r.turnOf(ctx, page)
	if err != nil {
		return result, err
	}
	r.countEmptyPages(items)
	hasNewLink := turn.link != "" && turn.link != r.progress.Extra.Link
	result.More = r.advance(turn)
	promisesMore := turn.more != nil && *turn.more
	switch {
	case promisesMore && !result.More:
		return result, page.reply.wrap(errors.New("more is true, and the reply gives no link and no new cursor"))
	case r.emptyPages < maxEmptyPages:
	case promisesMore:
		result.Delay = time.Second
	case hasNewLink:
		result.More = false
		result.Waiting = "The API keeps giving links to pages with nothing new. The next poll follows them further. If they never end, set more."
	default:
		result.More = false
	}
	return result, r.progress.Save(ctx)
}

// load reads the stored state, and applies the setting start to a new one.
func (r *pollRun) load(ctx context.Context) error {
	if _, err := r.progress.Load(ctx); err != nil {
		return err
	}
	state := &r.progress.State
	if err := state.CheckOrigin(r.origin); err != nil {
		return err
	}
	if state.Cursor == "" || r.PollConfig.Cursor == nil {
		state.Cursor = r.Start
		state.Extra.IsJSON = wholeNumber.MatchString(r.Start)
	}
	state.Origin = r.origin
	return nil
}

// cursor returns the value of $cursor. The zero value is null.
func (r *pollRun) cursor() devices.Value {
	switch {
	case r.progress.Cursor == "":
		return devices.Value{}
	case r.progress.Extra.IsJSON:
		return devices.JSON(r.progress.Cursor)
	}
	return devices.Text(r.progress.Cursor)
}

func (r *pollRun) setCursor(value devices.Value) {
	r.progress.Cursor = value.Data
	r.progress.Extra.IsJSON = value.Data != "" && value.Type != devices.TypeText
}

// advance moves the state past a page, and reports whether there is another.
func (r *pollRun) advance(t turn) bool {
	extra := &r.progress.Extra
	wasLinked := extra.Link != ""
	before := r.cursor()
	if t.cursor.Data != "" {
		r.setCursor(t.cursor)
	}
	extra.Link = t.link
	extra.ShownLink = t.shownLink
	if t.link == "" {
		extra.First = devices.Value{}
		hasNewCursor := r.progress.Cursor != before.Data
		if t.more != nil {
			return hasNewCursor && *t.more
		}
		return hasNewCursor && !wasLinked
	}
	if !wasLinked {
		extra.First = before
	}
	return true
}

// dropLink goes back to the first page after the API has refused a link, which may have expired.
func (r *pollRun) dropLink(ctx context.Context, cause error) error {
	r.setCursor(r.progress.Extra.First)
	r.progress.Extra = paging{IsJSON: r.progress.Extra.IsJSON}
	if err := r.progress.Save(ctx); err != nil {
		return err
	}
	return fmt.Errorf("%w; that was a link to a next page, so the next poll begins at the first page", cause)
}

// countEmptyPages counts a page as empty if it has no items, or the same items as an earlier page of this poll.
func (r *pollRun) countEmptyPages(items []*poll.Item) {
	var ids strings.Builder
	for _, item := range items {
		ids.WriteString(item.SourceID + "\n")
	}
	digest := poll.Digest([]byte(ids.String()))
	if len(items) == 0 || r.listed[digest] {
		r.emptyPages++
		return
	}
	if r.listed == nil {
		r.listed = map[string]bool{}
	}
	r.listed[digest] = true
	r.emptyPages = 0
}
