package web

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/sluice-engine/sluice/engine"
	"github.com/sluice-engine/sluice/repository"
)

// queuePath returns the address of a queue's page. Names need no escaping.
func queuePath(channel, queue string) string { return "/channels/" + channel + "/queues/" + queue }

// A queueHead is what each of a queue's pages has at its top.
type queueHead struct {
	Queue *engine.QueueStatus
	// Devices are those of the queue's channel.
	Devices []engine.DeviceStatus
	Keys    []repository.StoppedKey
	Alerts  alertPanel
	// Job is the one that the operator has just ordered, if any.
	Job *repository.Job
	// View is the page's name among the queue's, and Here its address.
	View, Here string
	// ShelvingErases says that a shelve or a skip is final.
	ShelvingErases bool
}

func (s *Server) queueHead(r *http.Request, view string) (head queueHead, q *engine.Queue, err error) {
	if q, err = s.queue(r); err != nil {
		return head, nil, err
	}
	head, err = s.headOf(r, q, view)
	return head, q, err
}

func (s *Server) headOf(r *http.Request, q *engine.Queue, view string) (head queueHead, err error) {
	query := r.URL.Query()
	query.Del(jobParameter)
	head.View, head.Here = view, (&url.URL{Path: r.URL.Path, RawQuery: query.Encode()}).String()
	head.ShelvingErases = q.ShelvingErases()
	if head.Job, err = s.followedJob(r); err != nil {
		return head, err
	}
	if gone := q.CheckLoaded(); gone != nil {
		if !slices.Contains([]string{"", "errors", "charts", "diagnosis"}, view) {
			return head, gone
		}
		head.Queue, err = q.Status(r.Context())
		return head, err
	}
	channel, err := s.engine.Channel(r.Context(), q.Channel)
	if err != nil {
		return head, err
	}
	i := slices.IndexFunc(channel.Devices, func(d engine.DeviceStatus) bool { return d.Name == q.Name && d.Queue != nil })
	if i < 0 {
		return head, refuse(http.StatusNotFound, "a reload has just removed the queue %s/%s; load this page again", q.Channel, q.Name)
	}
	head.Devices, head.Queue = channel.Devices, channel.Devices[i].Queue
	if head.Alerts, err = s.alertPanel(r.Context(), q.Channel, q.Name); err != nil {
		return head, err
	}
	head.Keys, err = q.StoppedKeys(r.Context())
	return head, err
}

func (h queueHead) Path() string { return queuePath(h.Queue.Channel, h.Queue.Name) }

// MoreKeys reports whether some stopped keys may be missing from the list.
func (h queueHead) MoreKeys() bool {
	return max(h.Queue.HeldKeys, h.Queue.PausedKeys) >= repository.MaxKeys
}

// A skipDialog asks before a message is skipped. Its Name is its id in the page.
type skipDialog struct {
	Name, Next string
	Message    int64
	Erases     bool
}

// Skip names the dialog after its message, so that an open one never turns into another's.
func (h queueHead) Skip(place string, message int64) skipDialog {
	return skipDialog{place + "-" + formatID(message), h.Here, message, h.ShelvingErases}
}
