package config_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/sluice-engine/sluice/devices"
	"github.com/sluice-engine/sluice/engine/config"
)

func queueWith(t *testing.T, settings string) config.Queue {
	t.Helper()
	env := map[string]string{"KEEP": "2h", "OFF": "true"}
	return *parse(t, env, "name: c\ndevices:\n  - {name: q, type: queue, "+settings+"}\n").Devices[0].Queue
}

func TestQueueSettings(t *testing.T) {
	const hour = time.Hour
	nightly := config.Window{Cron: "@daily", For: hour, Zone: "Europe/Berlin"}
	for settings, change := range map[string]func(*config.Queue){
		"retention: '${U:-}', disabled: '${U:-}'": func(*config.Queue) {},
		"disabled: false":                         func(*config.Queue) {},
		"disabled: true":                          func(q *config.Queue) { q.Disabled.Always = true },
		"disabled: '${OFF}'":                      func(q *config.Queue) { q.Disabled.Always = true },
		"disabled: [{cron: '@daily', for: 1h, zone: Europe/Berlin}]": func(q *config.Queue) { q.Disabled.Windows = []config.Window{nightly} },
		"retention: '${KEEP}'": func(q *config.Queue) {
			q.Retention = config.Retention{Processed: 2 * hour, Filtered: 2 * hour, Errored: 2 * hour, Shelved: 2 * hour}
		},
		"retention: {processed: 1d, errored: '${KEEP}'}": func(q *config.Queue) {
			q.Retention = config.Retention{Processed: 24 * hour, Errored: 2 * hour}
		},
		"mode: batch, batch: {linger: 1h}":  func(q *config.Queue) { q.Mode, q.Batch.Linger = config.Batched, hour },
		"concurrency: 1024, on_error: hold": func(q *config.Queue) { q.Concurrency, q.OnError = 1024, config.OnErrorHold },
		"quota: {messages: 5, bytes: 1KB}, expire_after: 1h": func(q *config.Queue) {
			q.Quota, q.ExpireAfter = config.Quota{Messages: 5, Bytes: devices.KB}, hour
		},
		"throttle: [{min_gap: 0, window: {cron: '@daily', for: 1h, zone: Europe/Berlin}}, {min_gap: 1h}]": func(q *config.Queue) {
			q.Throttle = []config.Throttle{{Window: &nightly}, {MinGap: hour}}
		},
	} {
		want := config.DefaultQueue()
		change(&want)
		if got := queueWith(t, settings); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, want %+v", settings, got, want)
		}
	}
}

func TestDedupWindow(t *testing.T) {
	for settings, want := range map[string]time.Duration{"dedup: {key: .id}": 24 * time.Hour, "dedup: {key: .id, window: 5m}": 5 * time.Minute} {
		if got := queueWith(t, settings).Dedup; got.Window != want || got.Key.String() != ".id" {
			t.Errorf("%s: got %+v", settings, got)
		}
	}
}
