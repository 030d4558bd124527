package web

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-chi/chi/v5"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/devices/sqs"
	"github.com/sluice-engine/sluice/engine"
)

func (s *Server) channelRoutes() []route {
	stop := func(r *http.Request, channel string, in reasonJSON) error {
		detail(r, "%s", in.Reason)
		return s.engine.StopChannel(r.Context(), channel, caller(r).Name, in.Reason)
	}
	pause := func(r *http.Request, channel string, in reasonJSON) error {
		detail(r, "%s", in.Reason)
		return s.engine.PauseSource(r.Context(), channel, caller(r).Name, in.Reason)
	}
	start := func(r *http.Request, channel string, _ struct{}) error {
		return s.engine.StartChannel(r.Context(), channel)
	}
	resume := func(r *http.Request, channel string, _ struct{}) error {
		return s.engine.ResumeSource(r.Context(), channel)
	}
	reason := func(form url.Values) reasonJSON { return reasonJSON{form.Get("reason")} }
	nothing := func(url.Values) struct{} { return struct{}{} }
	return slices.Concat(
		[]route{
			page(channelPattern, viewer, s.showChannel),
			get(apiRoot+channelPattern, viewer, "Gives a channel, with its devices and queues.", s.getChannel),
			get(apiRoot+channelPattern+"/file", operator, "Gives a channel's YAML as written, with its secrets masked.", s.getChannelFile),
		},
		channelSwitch(s, "/stop", "stop a channel", "Stops a channel's source and queues, on every node and over restarts.", reason, stop),
		channelSwitch(s, "/start", "start a channel", "Ends a channel's stop, and leaves its pauses as they are.", nothing, start),
		channelSwitch(s, "/source/pause", "pause a source", "Pauses a channel's source, on every node and over restarts.", reason, pause),
		channelSwitch(s, "/source/resume", "resume a source", "Ends the pause of a channel's source.", nothing, resume),
	)
}

// channelSwitch offers one change to a channel as a form, and in the API, which answers with the channel.
func channelSwitch[In any](s *Server, path, action, summary string, read func(url.Values) In, change func(*http.Request, string, In) error) []route {
	return []route{
		form(channelPattern+path, operator, action, func(r *http.Request, form url.Values) (string, error) {
			name := chi.URLParam(r, "channel")
			return cmp.Or(form.Get("next"), "/channels/"+name), change(r, name, read(form))
		}),
		post(apiRoot+channelPattern+path, operator, action, summary, func(r *http.Request, in In) (channelJSON, error) {
			if err := change(r, chi.URLParam(r, "channel"), in); err != nil {
				return channelJSON{}, err
			}
			return s.getChannel(r)
		}),
	}
}

func (s *Server) getChannel(r *http.Request) (channelJSON, error) {
	status, err := s.engine.Channel(r.Context(), chi.URLParam(r, "channel"))
	return channelToJSON(status), err
}

type channelFileJSON struct {
	Path string `json:"path"`
	YAML string `json:"yaml"`
}

func (s *Server) getChannelFile(r *http.Request) (file channelFileJSON, err error) {
	file.Path, file.YAML, err = s.engine.ChannelFile(r.Context(), chi.URLParam(r, "channel"))
	return file, err
}

type channelPage struct {
	Channel engine.ChannelStatus
	// File is empty for a viewer.
	File channelFileJSON
	// SQS is the channel's first SQS device, if it has one.
	SQS    string
	Charts charts
	Alerts alertPanel
	// Events are the latest few.
	Events []eventJSON
}

func (s *Server) showChannel(w http.ResponseWriter, r *http.Request) (err error) {
	var p channelPage
	if p.Channel, err = s.engine.Channel(r.Context(), chi.URLParam(r, "channel")); err != nil {
		if s.leftBehind(r.Context(), chi.URLParam(r, "channel")) {
			return redirect(w, strandedPath)
		}
		return err
	}
	if caller(r).Role >= operator {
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
	if ways := s.sqsDevices(p.Channel); len(ways) > 0 {
		p.SQS = ways[0]
	}
	return s.render(w, r, http.StatusOK, "channel", p)
}

// sqsDevices lists, as channel/device, those through which SQS can be browsed.
func (s *Server) sqsDevices(channels ...engine.ChannelStatus) (ways []string) {
	for _, c := range channels {
		for _, d := range c.Devices {
			settings, _, _ := s.engine.Settings(c.Name, d.Name) // the names are the engine's own
			if _, ok := settings.(sqs.Browsable); ok {
				ways = append(ways, c.Name+"/"+d.Name)
			}
		}
	}
	return ways
}

// Source is nil for a channel that has none.
func (p channelPage) Source() *engine.DeviceStatus {
	if first := &p.Channel.Devices[0]; first.Role == devices.RoleSource {
		return first
	}
	return nil
}

// Lines are those of the channel's file.
func (p channelPage) Lines() []string {
	return strings.Split(strings.TrimRight(p.File.YAML, "\n"), "\n")
}
