package queue

import (
	"container/heap"
	"time"
)

// sleep sets a key queue aside until its first message is due. Outside strict order it
// keeps only that entry, without its body, so that many such keys leave room for others.
func (w *window) sleep(kq *keyQueue) {
	if !w.strict {
		w.trim(kq, 1)
		w.dropBody(kq.waiting[0])
	}
	kq.wakeAt = kq.waiting[0].DueAt
	if w.hasParkedRetries {
		w.toPark = append(w.toPark, alarm{kq.wakeAt, kq})
	} else {
		heap.Push(&w.sleeping, alarm{kq.wakeAt, kq})
	}
}

// wake lists as ready the sleeping key queues that are due. With a retryGap, it wakes only one in each gap.
func (w *window) wake(now time.Time) {
	w.wakePaced(now)
	for len(w.sleeping) > 0 && !w.nextRetryAlarm().After(now) {
		a := heap.Pop(&w.sleeping).(alarm)
		// If the times differ, the key queue has changed since this alarm was set.
		if a.keyQueue.wakeAt.Equal(a.at) {
			a.keyQueue.wakeAt = time.Time{}
			w.updateLists(a.keyQueue)
			w.nextRetry = now.Add(w.retryGap)
		}
	}
}

// nextAlarm returns when the next key queue that sleeps or waits for a pacer may wake, or zero.
func (w *window) nextAlarm() time.Time { return earlier(w.nextRetryAlarm(), w.nextPacedStart()) }

// nextRetryAlarm returns when the next sleeping key queue may wake, or zero.
func (w *window) nextRetryAlarm() time.Time {
	if len(w.sleeping) == 0 {
		return time.Time{}
	}
	if w.retryGap > 0 && w.nextRetry.After(w.sleeping[0].at) {
		return w.nextRetry
	}
	return w.sleeping[0].at
}

// An alarm is the time at which a sleeping key queue is due.
type alarm struct {
	at       time.Time
	keyQueue *keyQueue
}

// alarms is a heap with the earliest alarm first.
type alarms []alarm

var _ heap.Interface = (*alarms)(nil)

func (a alarms) Len() int           { return len(a) }
func (a alarms) Less(i, j int) bool { return a[i].at.Before(a[j].at) }
func (a alarms) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *alarms) Push(x any)        { *a = append(*a, x.(alarm)) }

func (a *alarms) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
