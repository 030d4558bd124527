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
	queueRules
}

// queueRules are the settings that decide what an operator's action on a message leads to.
type queueRules struct {
	// ShelvingErases says that a shelve or a skip is final, and ErroringErases that an error is.
	ShelvingErases, ErroringErases bool
	// ErrorsHold says that the queue has on_error: hold.
	ErrorsHold bool
}

func rulesOf(q *engine.Queue) queueRules {
	return queueRules{q.ShelvingErases(), q.ErroringErases(), q.ErrorsHold()}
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
	head.queueRules = rulesOf(q)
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

// FaultyDevices returns the unhealthy devices of the queue's stage that its waiting reason does not tell of.
func (h queueHead) FaultyDevices() (faulty []engine.DeviceStatus) {
	var inStage bool
	for _, d := range h.Devices {
		if d.Queue != nil {
			inStage = d.Name == h.Queue.Name
		}
		told := slices.ContainsFunc(h.Queue.Failing, func(f engine.PartnerFailure) bool {
			return f.Device == d.Name && h.Queue.Blocker != nil && h.Queue.Blocker.ID == f.Message
		})
		if inStage && d.Fault != nil && !told {
			faulty = append(faulty, d)
		}
	}
	return faulty
}

// A messageDialog asks before a message is skipped or errored. Its Name is its id in the page.
type messageDialog struct {
	Name, Next string
	Message    int64
	queueRules
}

// Dialog names the dialog after its message, so that an open one never turns into another's.
func (h queueHead) Dialog(place string, message int64) messageDialog {
	return messageDialog{place + "-" + formatID(message), h.Here, message, h.queueRules}
}
