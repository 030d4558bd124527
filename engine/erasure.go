package engine

import "github.com/sluice-engine/sluice/repository"

// ShelvingErases reports whether a shelve or a skip erases a message's body, so that it can never be requeued.
func (q *Queue) ShelvingErases() bool { return q.erases(repository.Shelved) }
