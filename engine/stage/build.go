package stage

import (
	"fmt"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/doubt"
	"github.com/sluice-engine/sluice/internal/units"
)

// The limits of a server that sets none.
const (
	DefaultMaxBody = 64 * devices.MB
	DefaultMaxHops = 16
)

// maxReply is the most of a partner's reply that a history keeps.
const maxReply = 16 * devices.KB

// Opened is what the caller of [Build] has made of one link of a channel.
type Opened struct {
	// Device is the open device. It is nil for a branch.
	Device  any
	Report  func(devices.Result)
	Latency *Latency
}

// Build returns a channel's stages, one for each queue, in order. server has
// what all stages share. opened is asked for each link but the source and the queues, by its place.
func Build(file *config.Channel, server Stage, opened func(place int) Opened) (stages []*Stage) {
	server.Channel, server.Version = file.Name, file.Version
	current := new(server)
	stored := false
	for place, link := range file.Devices {
		switch {
		case link.Queue != nil:
			if current.Queue != "" {
				current.Next = link.Name
				current = new(server)
			}
			current.Queue, current.Ahead, current.Holds = link.Name, len(current.Devices), link.Queue.OnError == config.OnErrorHold
			stored = link.Queue.Mode != config.Synchronous
			current.QueueUsesSecret = link.UsesSecret
			current.MaxReply = min(maxReply, link.Queue.HistoryMaxBytes)
			stages = append(stages, current)
		case link.Kind.Role != devices.RoleSource:
			o := opened(place)
			d := Device{Name: link.Name, ID: server.IDs.Of(link.Name), Branch: link.Branch, Policy: link.Policy, UsesSecret: link.UsesSecret, Report: o.Report, Latency: o.Latency}
			d.Sends = link.Kind.Role == devices.RoleDestination
			d.Retries, d.Partner = retryPolicy(link.Retry, stored), new(doubt.Partner)
			if link.Kind.Role == devices.RoleExpander {
				d.Expander = o.Device.(devices.Expander)
			} else if link.Branch == nil {
				d.Processor = o.Device.(devices.Processor)
			}
			current.Devices = append(current.Devices, d)
		}
	}
	return stages
}

// CheckSize refuses a new message whose body is above the limit.
func (s *Stage) CheckSize(m *devices.Message) error {
	if size := devices.Size(len(m.Body())); size > s.MaxBody {
		return devices.Permanent(fmt.Errorf("%w: it has %d bytes, and the limit is %s", devices.ErrTooLarge, size, units.FormatSize(s.MaxBody)))
	}
	return nil
}
