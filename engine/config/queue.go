package config

import (
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/schedule"
)

// A Mode is the way in which a queue hands messages to its devices.
type Mode string

// The modes.
const (
	// Regular stores and acknowledges a message, and then processes it.
	Regular Mode = "regular"
	// Synchronous processes a message first, and gives a failure back to its source.
	Synchronous Mode = "synchronous"
	// Batched is as Regular, but devices get many messages at once.
	Batched Mode = "batch"
)

// The values of [Queue.OnError] and [Queue.History].
const (
	OnErrorContinue = "continue"
	OnErrorHold     = "hold"

	HistoryAll    = "all"
	HistoryErrors = "errors"
	HistoryNone   = "none"
)

// Queue is the settings of the queue device.
type Queue struct {
	Mode            Mode                          `yaml:"mode" enum:"regular,synchronous,batch" doc:"How messages are handed to the devices."`
	Concurrency     int                           `yaml:"concurrency" doc:"The number of lanes, at most 1,024. Above 1, keys run side by side, each in order."`
	OrderBy         devices.Expression            `yaml:"order_by" doc:"Gives a message's key. Without it the key is the source's."`
	OnError         string                        `yaml:"on_error" enum:"continue,hold" doc:"Whether an errored message stops the later ones of its key."`
	Batch           Batch                         `yaml:"batch" doc:"The size of one read from the database and, in batch mode, of one call."`
	EmptySleep      time.Duration                 `yaml:"empty_sleep" doc:"How often an idle queue looks for work unasked. Arrivals wake it at once."`
	Cache           devices.Size                  `yaml:"cache" doc:"How much of the fresh arrivals stays in memory and skips the read. 0 turns it off."`
	History         string                        `yaml:"history" enum:"all,errors,none" doc:"Which messages keep their steps, and their body as it left."`
	HistoryMaxBytes devices.Size                  `yaml:"history_max_bytes" doc:"Cuts what is kept for viewing, never what is delivered or resumed."`
	Retention       Retention                     `yaml:"retention" doc:"How long settled messages are kept: one duration, or one for each state."`
	DeleteBodyOn    []string                      `yaml:"delete_body_on" enum:"processed,filtered,errored,shelved" doc:"The states in which a message's body is erased."`
	Quota           Quota                         `yaml:"quota" doc:"The most that may wait. At a full queue, senders block or are refused."`
	ExpireAfter     time.Duration                 `yaml:"expire_after" positive:"true" doc:"A message that has waited this long is filtered."`
	Dedup           *Dedup                        `yaml:"dedup" doc:"Filters a message whose business key has been seen."`
	Fields          map[string]devices.Expression `yaml:"fields" doc:"Values to index, search by and show as columns."`
	Display         Display                       `yaml:"display" doc:"How the console lists the messages, until a user chooses otherwise."`
	Throttle        []Throttle                    `yaml:"throttle" doc:"Least gaps between messages. The first rule whose window is open applies."`
	Disabled        Disabled                      `yaml:"disabled" doc:"True, or the windows in which the queue takes messages in and processes none."`
	ExternalAccess  *ExternalAccess               `yaml:"external_access" doc:"Lets another Sluice feed the queue with remote-send."`
	Alerts          []Alert                       `yaml:"alerts" doc:"The conditions that need an operator. Without it the queue has unhealthy_device for 5m; an empty list turns that off."`
	Notify          []Destination                 `yaml:"notify" doc:"Where the notices of the alerts go. Without it they go to the default destinations of the server."`
}

// Batch caps how many messages are handled together.
type Batch struct {
	MaxCount int           `yaml:"max_count" doc:"The most messages, up to 10,000."`
	MaxBytes devices.Size  `yaml:"max_bytes" doc:"The most bytes. One message above it goes alone."`
	Linger   time.Duration `yaml:"linger" doc:"How long a batch that is not full waits for more."`
}

// Retention is how long a message is kept after it was settled. Zero is the server's default, or for errors no limit.
type Retention struct {
	Processed time.Duration `yaml:"processed" positive:"true" doc:"For processed messages."`
	Filtered  time.Duration `yaml:"filtered" positive:"true" doc:"For filtered messages."`
	Errored   time.Duration `yaml:"errored" positive:"true" doc:"For errored messages. Without it they are kept until they are requeued, shelved or purged."`
	Shelved   time.Duration `yaml:"shelved" positive:"true" doc:"For shelved messages."`
}

// A Quota caps what is queued or delayed. Zero is no cap.
type Quota struct {
	Messages int64        `yaml:"messages" positive:"true" doc:"The most messages."`
	Bytes    devices.Size `yaml:"bytes" positive:"true" doc:"The most bytes of bodies."`
}

// Dedup names what makes two messages the same to the business.
type Dedup struct {
	Key    devices.Expression `yaml:"key" required:"true" doc:"Gives the business key. A message without one is never a duplicate."`
	Window time.Duration      `yaml:"window" positive:"true" doc:"How long after its first message a key marks a duplicate."`
}

// A Throttle is one rule on a queue's pace.
type Throttle struct {
	MinGap time.Duration `yaml:"min_gap" required:"true" doc:"The least time between the starts of two messages. 0 lifts the throttle."`
	Window *Window       `yaml:"window" doc:"When the rule applies. Without one it always does."`
}

// Disabled says when a queue processes nothing.
type Disabled struct {
	Always  bool
	Windows []Window
}

// A Window is a stretch of time that recurs.
type Window struct {
	Cron string        `yaml:"cron" required:"true" doc:"When it opens."`
	For  time.Duration `yaml:"for" required:"true" positive:"true" doc:"How long it stays open."`
	Zone string        `yaml:"zone" doc:"The time zone of cron, such as Europe/Berlin. The default is UTC."`
}

// Schedule compiles the window. It cannot fail for one from a checked channel.
func (w Window) Schedule() (schedule.Window, error) {
	start, err := schedule.Parse(w.Cron, w.Zone)
	return schedule.Window{Start: start, For: w.For}, err
}

// DefaultQueue returns the settings of a queue that sets none.
func DefaultQueue() Queue {
	return Queue{
		Mode:            Regular,
		Concurrency:     1,
		OnError:         OnErrorContinue,
		Batch:           Batch{MaxCount: 100, MaxBytes: 20 * devices.MB},
		EmptySleep:      5 * time.Second,
		Cache:           5 * devices.MB,
		History:         HistoryAll,
		HistoryMaxBytes: devices.MB,
		Display:         Display{PageSize: 50},
	}
}
