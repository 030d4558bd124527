package engine

import (
	"cmp"
	"log/slog"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
	"github.com/sluice-engine/sluice/engine/stage"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/schedule"
)

// Options are a server's settings. Each zero field has a default.
type Options struct {
	// Node is this server's name among those that share the database.
	Node string
	// Build is the version of the program.
	Build string
	Log   *slog.Logger
	// MaxBody is the largest body that is accepted from a source or made by a device. The default is 64 MB.
	MaxBody devices.Size
	// MaxPage is the maximum number of messages in one page. The default is 1,000.
	MaxPage int
	// Remember is how long a source's message id is kept, to detect redeliveries. The default is 24 hours.
	Remember time.Duration
	// StopTimeout is how long a stop waits for work in flight. The default is 30 seconds.
	StopTimeout time.Duration
	// Retention is how long processed, filtered and shelved messages are kept, unless their queue sets it. The default is 30 days.
	Retention time.Duration
	// AuditRetention is how long an entry of the audit log is kept. The default is 365 days.
	AuditRetention time.Duration
	// EventRetention is how long an event is kept. The default is 30 days.
	EventRetention time.Duration
	// Maintenance is when retention is applied. The default is every minute.
	Maintenance *schedule.Schedule
	// Quota limits the waiting messages of all queues together. By default there is no limit.
	Quota record.Quota
	// MaxHops is how many branches a message and its ancestors may pass through. The default is 16.
	MaxHops int
	// MemoryBudget limits the memory for bodies and for the devices' output, over all queues. The default is 256 MB.
	MemoryBudget devices.Size
	// SMTP is the mail server of the devices that have none of their own.
	SMTP devices.SMTP
	// Load reads the channel files again. Without it the engine cannot reload.
	Load func() ([]*config.Channel, config.Findings)
}

// withDefaults fills in each zero field.
func (o Options) withDefaults() (Options, error) {
	o.Node = cmp.Or(o.Node, "sluice")
	o.Log = cmp.Or(o.Log, slog.New(slog.DiscardHandler))
	o.MaxBody = cmp.Or(o.MaxBody, stage.DefaultMaxBody)
	o.MaxPage = cmp.Or(o.MaxPage, 1000)
	o.Remember = cmp.Or(o.Remember, 24*time.Hour)
	o.StopTimeout = cmp.Or(o.StopTimeout, 30*time.Second)
	o.Retention = cmp.Or(o.Retention, 30*24*time.Hour)
	o.AuditRetention = cmp.Or(o.AuditRetention, 365*24*time.Hour)
	o.EventRetention = cmp.Or(o.EventRetention, 30*24*time.Hour)
	o.MemoryBudget = cmp.Or(o.MemoryBudget, 256*devices.MB)
	o.MaxHops = cmp.Or(o.MaxHops, stage.DefaultMaxHops)
	if o.Maintenance != nil {
		return o, nil
	}
	everyMinute, err := schedule.Parse("* * * * *", "")
	o.Maintenance = &everyMinute
	return o, err
}
