package web

import (
	"net/http"
	"net/url"
	"slices"

	"github.com/sluice-engine/sluice/engine/inspect"
	"github.com/sluice-engine/sluice/engine/operate"
	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/web/problem"
)

// queuePath returns the address of a queue's page. Names need no escaping.
func queuePath(channel, queue string) string { return "/channels/" + channel + "/queues/" + queue }

// A queueHead is what each of a queue's pages has at its top.
type queueHead struct {
	Queue *inspect.QueueStatus
	// Devices are those of the queue's channel.
	Devices []inspect.DeviceStatus
	// causes are those of the channel.
	causes []inspect.Cause
	Keys   []record.StoppedKey
	Alerts alertPanel
	// Job is the job that the operator has just started, if any.
	Job *record.Job
	// View is the page's name among the queue's, and Here its address.
	View, Here string
	queueRules
}

// queueRules are the settings that decide the effects of an operator's action on a message.
type queueRules struct {
	// ShelvingErases says that a shelve or a skip is final, and ErroringErases that an error is.
	ShelvingErases, ErroringErases bool
	// ErrorsHold says that the queue has on_error: hold.
	ErrorsHold bool
}

func rulesOf(q *operate.Queue) queueRules {
	return queueRules{ShelvingErases: q.ShelvingErases(), ErroringErases: q.ErroringErases(), ErrorsHold: q.ErrorsHold()}
}

func (s *Server) queueHead(r *http.Request, view string) (head queueHead, q *operate.Queue, err error) {
	if q, err = s.queue(r); err != nil {
		return head, nil, err
	}
	head, err = s.headOf(r, q, view)
	return head, q, err
}

func (s *Server) headOf(r *http.Request, q *operate.Queue, view string) (head queueHead, err error) {
	query := r.URL.Query()
	query.Del(jobParameter)
	head.View = view
	head.Here = (&url.URL{Path: r.URL.Path, RawQuery: query.Encode()}).String()
	head.queueRules = rulesOf(q)
	if head.Job, err = s.followedJob(r); err != nil {
		return head, err
	}
	if notLoaded := q.CheckLoaded(); notLoaded != nil {
		if !slices.Contains([]string{"", "errors", "charts", "diagnosis"}, view) {
			return head, notLoaded
		}
		head.Queue, err = q.Status(r.Context())
		return head, err
	}
	channel, err := s.as(r.Context()).Channel(r.Context(), q.Channel)
	if err != nil {
		return head, err
	}
	i := slices.IndexFunc(channel.Devices, func(d inspect.DeviceStatus) bool { return d.Name == q.Name && d.Queue != nil })
	if i < 0 {
		return head, problem.New(http.StatusNotFound, "a reload has just removed the queue %s/%s; load this page again", q.Channel, q.Name)
	}
	head.Devices = channel.Devices
	head.causes = channel.Causes
	head.Queue = channel.Devices[i].Queue
	if head.Alerts, err = s.alertPanel(r.Context(), q.Channel, q.Name); err != nil {
		return head, err
	}
	head.Keys, err = q.StoppedKeys(r.Context())
	return head, err
}

func (h queueHead) Path() string { return queuePath(h.Queue.Channel, h.Queue.Name) }

// MoreKeys reports whether some stopped keys may be missing from the list.
func (h queueHead) MoreKeys() bool {
	return max(h.Queue.HeldKeys, h.Queue.PausedKeys) >= record.MaxStoppedKeys
}

// A messageDialog asks for confirmation before a message is skipped or errored. Name is its id in the page.
type messageDialog struct {
	Name, Next string
	Message    int64
	queueRules
}

// Dialog puts the message's id in the dialog's name, so that a refresh never points an open dialog at another
// message.
func (h queueHead) Dialog(prefix string, message int64) messageDialog {
	return messageDialog{Name: prefix + "-" + formatID(message), Next: h.Here, Message: message, queueRules: h.queueRules}
}
