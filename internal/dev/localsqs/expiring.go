package localsqs

import "time"

// rememberFor is how long SQS remembers deduplication and receive attempt ids.
const rememberFor = 5 * time.Minute

// expiringMap is a map whose entries expire [rememberFor] after they were first put.
type expiringMap[V any] struct {
	values   map[string]V
	expiries []expiry // oldest first
}

type expiry struct {
	key string
	at  time.Time
}

func (r *expiringMap[V]) put(key string, value V, now time.Time) {
	if r.values == nil {
		r.values = map[string]V{}
	}
	if _, known := r.values[key]; !known {
		r.expiries = append(r.expiries, expiry{key, now.Add(rememberFor)})
	}
	r.values[key] = value
}

func (r *expiringMap[V]) expire(now time.Time) {
	for len(r.expiries) > 0 && !r.expiries[0].at.After(now) {
		delete(r.values, r.expiries[0].key)
		r.expiries = r.expiries[1:]
	}
}
