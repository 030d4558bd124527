package devices

import "errors"

// marks is a set of flags that classify an error.
type marks uint8

const (
	permanent marks = 1 << iota
	doubtful
	transient
	unanswered
)

// A markedError has its own marks and those of the error that it wraps.
type markedError struct {
	error
	marks marks
}

func (e markedError) Unwrap() error { return e.error }

func mark(err error, added marks) error {
	if err == nil {
		return nil
	}
	return markedError{err, added | marksOf(err)}
}

func marksOf(err error) marks {
	marked, _ := errors.AsType[markedError](err)
	return marked.marks
}

// Permanent marks err as an error that a retry cannot fix. It overrides the
// other marks.
func Permanent(err error) error { return mark(err, permanent) }

// Doubtful marks err as an error whose cause may be either the message or the
// partner, such as HTTP 404 or 500. The message keeps its position in the
// queue. It is errored only after another message has shown that the partner
// works.
func Doubtful(err error) error { return mark(err, doubtful) }

// Transient marks err as an error that often goes away without help. If the
// device has no retry policy, the message gets three tries.
func Transient(err error) error { return mark(err, transient) }

// Unanswered marks err as a time-out or a lost connection after a request was
// sent, so the partner may have acted on the request. Such a failure is also
// doubtful and transient. The wait between its tries grows, no later message
// overtakes it, and [Message.Unanswered] is set in those tries.
func Unanswered(err error) error { return mark(err, unanswered|doubtful|transient) }

// IsPermanent reports whether err, or an error it wraps, came from [Permanent].
func IsPermanent(err error) bool { return marksOf(err)&permanent != 0 }

// IsDoubtful reports whether err, or an error it wraps, came from [Doubtful] or [Unanswered], and not from [Permanent].
func IsDoubtful(err error) bool { return marksOf(err)&doubtful != 0 && !IsPermanent(err) }
