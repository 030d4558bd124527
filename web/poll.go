package web

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/errs"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/route"
)

type cursorResetJSON struct {
	// Cursor is a pointer so that a request without it does not go back to the start by mistake.
	Cursor *string `json:"cursor"`
	Again  bool    `json:"again,omitempty"`
}

func (s channelServer) pollRoutes() []route.Route {
	pollNow := func(r *http.Request, channel string, _ struct{}) error {
		return s.as(r.Context()).PollNow(r.Context(), channel)
	}
	readReset := func(form url.Values) cursorResetJSON {
		return cursorResetJSON{Cursor: new(form.Get("cursor")), Again: form.Has("again")}
	}
	return slices.Concat(
		channelControl(s, "/source/poll", "poll now", "Makes a polling source poll within about a second, whatever its schedule is.",
			func(url.Values) struct{} { return struct{}{} }, pollNow),
		channelControl(s, "/source/reset", "reset a cursor",
			"Moves a polling source's cursor. An empty cursor goes back to the start. "+
				"What the queue still remembers is dropped as a repeat, unless again is true.", readReset, s.resetCursor),
	)
}

func (s channelServer) resetCursor(r *http.Request, channel string, in cursorResetJSON) error {
	if in.Cursor == nil {
		return errs.New(errs.ErrInvalid, `give cursor as a string; "" goes back to the start`)
	}
	reset := devices.CursorReset{Cursor: *in.Cursor, Again: in.Again}
	was, now, err := s.as(r.Context()).ResetCursor(r.Context(), channel, auth.CallerOf(r).Name, reset)
	if err == nil {
		route.SetAuditDetail(r, "%s", describeReset(was, now, in.Again))
	}
	return err
}

// describeReset says what a reset of a cursor did, for the audit log.
func describeReset(was, now string, again bool) string {
	position := func(cursor string) string {
		if cursor == "" {
			return "the start"
		}
		return fmt.Sprintf(`"%.200s"`, cursor)
	}
	effect := "what the queue still remembers is not delivered again"
	if again {
		effect = "everything after it is delivered again"
	}
	return fmt.Sprintf("from %s to %s; %s", position(was), position(now), effect)
}

func pollToJSON(p *inspect.PollStatus) *apitype.Poll {
	if p == nil {
		return nil
	}
	return &apitype.Poll{
		Node: p.Node, Cursor: p.Cursor, LastPollAt: p.LastPoll.UTC(), Found: p.Found, NextPollAt: p.NextPoll.UTC(), Requested: p.Requested,
		WaitingReason: p.Waiting, LastError: p.LastError, LastErrorAt: p.LastErrorAt.UTC(), FailingSince: p.FailingSince.UTC(),
	}
}
