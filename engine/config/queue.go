package config

import (
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/internal/schedule"
)

// A Mode is the way in which a queue passes messages to its devices.
type Mode string

// The modes.
const (
	// Regular stores and acknowledges a message, and then processes it.
	Regular Mode = "regular"
	// Synchronous processes a message first, and returns a failure to its source.
	Synchronous Mode = "synchronous"
	// Batched is like Regular, but devices get many messages at once.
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
	Mode            Mode                          `yaml:"mode" enum:"regular,synchronous,batch" doc:"regular stores a message, acknowledges it and then processes it. batch does the same for many at a time. synchronous processes first, and returns a failure to the source."`
	Concurrency     int                           `yaml:"concurrency" doc:"The number of lanes, at most 1,024. At 1 the whole queue keeps one order. Above 1 each key keeps its order, and messages without a key run in any order."`
	OrderBy         devices.Expression            `yaml:"order_by" doc:"Gives a message's key, in place of the source's. A jq error errors the message, which would otherwise lose its order; a requeue computes the key again."`
	OnError         string                        `yaml:"on_error" enum:"continue,hold" doc:"With hold, an errored message blocks the later ones of its key until it is requeued, shelved or purged. At concurrency 1 it blocks the whole queue, from the next batch on."`
	Batch           Batch                         `yaml:"batch" doc:"The size of one database read and, in batch mode, of one device call. A device without batch support is called for each message."`
	EmptySleep      time.Duration                 `yaml:"empty_sleep" doc:"How often an idle queue polls the database. New messages wake it at once."`
	Cache           devices.Size                  `yaml:"cache" doc:"How many bytes of new messages stay in memory, to save a database read. 0 turns the cache off."`
	History         string                        `yaml:"history" enum:"all,errors,none" doc:"Which messages keep their steps and final body. errors means those that wait, are errored or were requeued. The state, last device, reason and resume point are always kept."`
	HistoryMaxBytes devices.Size                  `yaml:"history_max_bytes" doc:"Truncates the final body, and the requests and replies in the history, never what is delivered or resumed. A history also keeps at most four times this much of requests, and 200 steps, each with 50 log lines of 2KB and 16KB of a reply."`
	Retention       Retention                     `yaml:"retention" doc:"How long messages are kept after they are settled: one duration for all states, errors included, or one for each. The default is the server's --retention, which does not purge errors."`
	DeleteBodyOn    []string                      `yaml:"delete_body_on" enum:"processed,filtered,errored,shelved" doc:"The states in which a message's content is erased. An erased message cannot be requeued, so listing shelved makes a shelve or a skip final."`
	Quota           Quota                         `yaml:"quota" doc:"The most that may be queued or delayed. At the limit sources wait, and the API answers 503. Requeues always fit, and so does an oversized message or split when nothing else waits."`
	ExpireAfter     time.Duration                 `yaml:"expire_after" positive:"true" doc:"Filters a message that has waited this long since it was received or requeued, also if it is delayed, retrying, held or paused."`
	Dedup           *Dedup                        `yaml:"dedup" doc:"Stores a message as filtered if an earlier one had the same business key. Requeues bypass it."`
	Fields          map[string]devices.Expression `yaml:"fields" doc:"Values to index, search by and show as columns. Names may contain dots. A field that gives nothing or an error is unset."`
	Display         Display                       `yaml:"display" doc:"How the console lists the messages, until a user chooses otherwise."`
	Throttle        []Throttle                    `yaml:"throttle" doc:"Minimum gaps between messages. The first rule whose window is open applies. After a restart or a change of owner, the first message may wait up to 1s longer."`
	Disabled        Disabled                      `yaml:"disabled" doc:"True, or the windows in which the queue takes messages in and processes none."`
	ExternalAccess  *ExternalAccess               `yaml:"external_access" doc:"Lets another Sluice feed the queue with remote-send."`
	Alerts          []Alert                       `yaml:"alerts" doc:"The conditions that need an operator. The default is unhealthy_device for 5m. Any list replaces the default, and an empty list turns it off."`
	Notify          []Destination                 `yaml:"notify" doc:"Where the notices of the alerts go. Without it they go to the default destinations of the server."`
}

// Batch caps how many messages are handled together.
type Batch struct {
	MaxCount int           `yaml:"max_count" doc:"The most messages, up to 10,000."`
	MaxBytes devices.Size  `yaml:"max_bytes" doc:"The most bytes. A larger message is processed alone. All lanes together hold at most this much, or 24MB if that is more."`
	Linger   time.Duration `yaml:"linger" doc:"How long a batch that is not full waits for more."`
}

// Retention is how long a message is kept after it was settled. Zero means the
// server's default, except for Errored, where it means no limit.
type Retention struct {
	Processed time.Duration `yaml:"processed" positive:"true" doc:"For processed messages."`
	Filtered  time.Duration `yaml:"filtered" positive:"true" doc:"For filtered messages."`
	Errored   time.Duration `yaml:"errored" positive:"true" doc:"For errored messages. Without it they are kept until they are requeued, shelved or purged. An error that holds a key is never purged."`
	Shelved   time.Duration `yaml:"shelved" positive:"true" doc:"For shelved messages."`
}

// A Quota caps what is queued or delayed. Zero is no cap.
type Quota struct {
	Messages int64        `yaml:"messages" positive:"true" doc:"The most messages."`
	Bytes    devices.Size `yaml:"bytes" positive:"true" doc:"The most bytes of bodies."`
}

// Dedup defines when two messages are duplicates for the business.
type Dedup struct {
	Key    devices.Expression `yaml:"key" required:"true" doc:"Gives the business key. A message without one is never a duplicate. A jq error errors the message, unless the expression is a plain path such as .id."`
	Window time.Duration      `yaml:"window" positive:"true" doc:"How long after its first message a key marks a duplicate."`
}

// A Throttle is a rule that limits how fast a queue processes messages.
type Throttle struct {
	MinGap time.Duration `yaml:"min_gap" required:"true" doc:"The minimum time between the starts of two messages, over all lanes and including retries. In batch mode messages then go one at a time. 0 means no throttle."`
	Window *Window       `yaml:"window" doc:"When the rule applies. Without one it always does."`
}

// Disabled says when a queue processes nothing.
type Disabled struct {
	Always  bool
	Windows []Window
}

// A Window is a recurring period of time.
type Window struct {
	Cron string        `yaml:"cron" required:"true" doc:"When it opens: five cron fields, or a word such as @daily."`
	For  time.Duration `yaml:"for" required:"true" positive:"true" doc:"How long it stays open, in elapsed time."`
	Zone string        `yaml:"zone" doc:"The time zone of cron, such as Europe/Berlin. The default is UTC."`
}

// Schedule compiles the window. It cannot fail for a window of a valid channel.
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
