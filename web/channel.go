package web

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/web/apitype"
	"github.com/sluice-engine/sluice/web/auth"
	"github.com/sluice-engine/sluice/web/chart"
	"github.com/sluice-engine/sluice/web/route"
	"github.com/sluice-engine/sluice/web/sqs"
)

// channelServer serves channels and stranded messages.
type channelServer struct{ *Server }

func (s channelServer) channelRoutes() []route.Route {
	stop := func(r *http.Request, channel string, in reasonJSON) error {
		route.SetAuditDetail(r, "%s", in.Reason)
		return s.as(r.Context()).StopChannel(r.Context(), channel, auth.CallerOf(r).Name, in.Reason)
	}
	pause := func(r *http.Request, channel string, in reasonJSON) error {
		route.SetAuditDetail(r, "%s", in.Reason)
		return s.as(r.Context()).PauseSource(r.Context(), channel, auth.CallerOf(r).Name, in.Reason)
	}
	start := func(r *http.Request, channel string, _ struct{}) error {
		return s.as(r.Context()).StartChannel(r.Context(), channel)
	}
	resume := func(r *http.Request, channel string, _ struct{}) error {
		return s.as(r.Context()).ResumeSource(r.Context(), channel)
	}
	reason := func(form url.Values) reasonJSON { return reasonJSON{form.Get("reason")} }
	nothing := func(url.Values) struct{} { return struct{}{} }
	return slices.Concat(
		[]route.Route{
			route.Page(channelPattern, auth.Viewer, s.showChannel),
			route.Get(route.APIRoot+channelPattern, auth.Viewer,
				"Gives a channel, with its devices and queues. health sums up how it is, and causes lists why it needs attention. "+
					"A device's outcomes are those of all nodes since counted_since.",
				s.getChannel),
			route.Get(route.APIRoot+channelPattern+"/file", auth.Operator,
				"Gives a channel's YAML as written, with its secrets masked. A secret that is a plain string in jq or a script is not recognised.",
				s.getChannelFile),
		},
		channelControl(s, "/stop", "stop a channel",
			"Stops a channel's source and queues, on every node, even after a restart. The queues still store what is sent to them.", reason, stop),
		channelControl(s, "/start", "start a channel", "Ends a channel's stop, and leaves its pauses as they are.", nothing, start),
		channelControl(s, "/source/pause", "pause a source",
			"Pauses a channel's source, on every node, even after a restart. The queues keep working, and http-listen answers 503.", reason, pause),
		channelControl(s, "/source/resume", "resume a source", "Ends the pause of a channel's source.", nothing, resume),
		s.pollRoutes(),
	)
}

// channelControl returns two routes for one change to a channel: a form, and an API route that responds with the
// channel.
func channelControl[In any](
	s channelServer, path, action, summary string, read func(url.Values) In, change func(*http.Request, string, In) error,
) []route.Route {
	return []route.Route{
		route.Form(channelPattern+path, auth.Operator, action, func(r *http.Request, form url.Values) (string, error) {
			name := chi.URLParam(r, "channel")
			err := change(r, name, read(form))
			return cmp.Or(form.Get("next"), "/channels/"+name), err
		}),
		route.Post(route.APIRoot+channelPattern+path, auth.Operator, action, summary, func(r *http.Request, in In) (apitype.Channel, error) {
			if err := change(r, chi.URLParam(r, "channel"), in); err != nil {
				return apitype.Channel{}, err
			}
			return s.getChannel(r)
		}),
	}
}

func (s channelServer) getChannel(r *http.Request) (apitype.Channel, error) {
	status, err := s.as(r.Context()).Channel(r.Context(), chi.URLParam(r, "channel"))
	return channelToJSON(status), err
}

type channelFileJSON struct {
	Path string `json:"path"`
	YAML string `json:"yaml"`
}

func (s channelServer) getChannelFile(r *http.Request) (file channelFileJSON, err error) {
	file.Path, file.YAML, err = s.as(r.Context()).ChannelFile(chi.URLParam(r, "channel"))
	return file, err
}

type channelPage struct {
	Channel inspect.ChannelStatus
	// File is empty for a viewer.
	File channelFileJSON
	// SQS is the channel's first SQS device, if it has one.
	SQS    string
	Charts chart.Set
	Alerts alertPanel
	// Events are the channel's latest events.
	Events []eventJSON
	// KeepsConnections says that senders stay connected to the source.
	KeepsConnections bool
	Connections      []inspect.Connection
}

func (s channelServer) showChannel(w http.ResponseWriter, r *http.Request) (err error) {
	var p channelPage
	if p.Channel, err = s.as(r.Context()).Channel(r.Context(), chi.URLParam(r, "channel")); err != nil {
		if s.hasOrphanedQueues(r.Context(), chi.URLParam(r, "channel")) {
			return route.Redirect(w, strandedPath)
		}
		return err
	}
	if auth.CallerOf(r).Role >= auth.Operator {
		if p.File, err = s.getChannelFile(r); err != nil {
			return err
		}
	}
	if p.Charts, err = s.channelCharts(r, p.Channel.Name); err != nil {
		return err
	}
	if p.Alerts, err = s.alertPanel(r.Context(), p.Channel.Name, ""); err != nil {
		return err
	}
	if p.Events, err = s.latestEvents(r, p.Channel.Name); err != nil {
		return err
	}
	if p.Connections, p.KeepsConnections, err = s.as(r.Context()).Connections(r.Context(), p.Channel.Name); err != nil {
		return err
	}
	if names := sqs.Devices(s.as(r.Context()).Inspector, p.Channel); len(names) > 0 {
		p.SQS = names[0]
	}
	return s.render(w, r, http.StatusOK, "channel", p)
}

// Source is nil for a channel that has none.
func (p channelPage) Source() *inspect.DeviceStatus {
	if first := &p.Channel.Devices[0]; first.Role == devices.RoleSource {
		return first
	}
	return nil
}

// Lines returns the lines of the channel's file.
func (p channelPage) Lines() []string {
	return strings.Split(strings.TrimRight(p.File.YAML, "\n"), "\n")
}
