package localsqs

import "time"

// recentFor is how long SQS remembers deduplication and receive attempt ids.
const recentFor = 5 * time.Minute

// recent is a map whose entries lapse [recentFor] after they were first put.
type recent[V any] struct {
	values map[string]V
	lapses []lapse // oldest first
}

type lapse struct {
	key string
	at  time.Time
}

func (r *recent[V]) put(key string, value V, now time.Time) {
	if r.values == nil {
		r.values = map[string]V{}
	}
	if _, known := r.values[key]; !known {
		r.lapses = append(r.lapses, lapse{key, now.Add(recentFor)})
	}
	r.values[key] = value
}

func (r *recent[V]) forget(now time.Time) {
	for len(r.lapses) > 0 && !r.lapses[0].at.After(now) {
		delete(r.values, r.lapses[0].key)
		r.lapses = r.lapses[1:]
	}
}
