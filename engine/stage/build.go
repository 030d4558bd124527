package stage

import (
	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/internal/doubt"
)

// The limits that apply if the server sets none.
const (
	DefaultMaxBody = 64 * devices.MB
	DefaultMaxHops = 16
)

// maxReply limits how much of a partner's reply a history keeps.
const maxReply = 16 * devices.KB

// Opened is a device that the caller of [Build] has opened.
type Opened struct {
	// Device is a [devices.Processor] or a [devices.Expander]. It is nil for a branch.
	Device any
	// Report and Latency become the fields of the same names in [Device].
	Report  func(messageID string, result devices.Result)
	Latency *Latency
}

// Build returns a channel's stages in order, one for each queue. Each starts as a copy of shared.
// Build calls opened with the index in file.Devices of each device that is not a source or a queue.
func Build(file *config.Channel, shared Stage, opened func(index int) Opened) (stages []*Stage) {
	shared.Channel = file.Name
	shared.ChannelVersion = file.Version
	current := new(shared)
	current.Charset = file.Charset()
	// stored says whether a message is in the database when it reaches the next device.
	stored := false
	for index, settings := range file.Devices {
		switch {
		case settings.Queue != nil:
			if current.Queue != "" {
				current.Next = settings.Name
				current = new(shared)
			}
			current.Queue = settings.Name
			if index > 0 {
				current.GetsParts = file.Devices[index-1].Kind.Role == devices.RoleExpander
				current.SummaryTo = file.Devices[index-1].SummaryQueue()
			}
			current.PreQueueCount = len(current.Devices)
			current.HoldsOnError = settings.Queue.OnError == config.OnErrorHold
			current.QueueUsesSecret = settings.UsesSecret
			current.MaxReply = min(maxReply, settings.Queue.HistoryMaxBytes)
			stages = append(stages, current)
			stored = settings.Queue.Mode != config.Synchronous
		case settings.Kind.Role != devices.RoleSource:
			d := newDevice(settings, shared.IDs.Of(settings.Name), opened(index), stored)
			current.Devices = append(current.Devices, d)
		}
	}
	return stages
}

func newDevice(settings config.Device, id string, opened Opened, stored bool) Device {
	d := Device{
		Name:       settings.Name,
		ID:         id,
		Branch:     settings.Branch,
		Policy:     settings.Policy,
		SummaryTo:  settings.SummaryQueue(),
		Sends:      settings.Kind.Role == devices.RoleDestination,
		Retries:    retryPolicy(settings.Retry, stored),
		Partner:    new(doubt.Partner),
		UsesSecret: settings.UsesSecret,
		Report:     opened.Report,
		Latency:    opened.Latency,
	}
	if settings.Kind.Role == devices.RoleExpander {
		d.Expander = opened.Device.(devices.Expander)
	} else if settings.Branch == nil {
		d.Processor = opened.Device.(devices.Processor)
	}
	return d
}
