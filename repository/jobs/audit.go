package jobs

import (
	"github.com/jackc/pgx/v5"

	"github.com/sluice-engine/sluice/internal/record"
	"github.com/sluice-engine/sluice/internal/record/account"
	"github.com/sluice-engine/sluice/repository/access"
)

// addAudit adds the statements that record a step of a copy or a move in the job's audit entry. parents has the
// original of each message that the batch has stored in the target.
func (s Step) addAudit(batch *pgx.Batch, target record.QueueID, parents []int64) {
	use := account.Copied
	if s.job.Action == record.Move {
		use = account.Changed
	}
	access.AddAuditMessages(batch, s.job.AuditEntry, use, parents)
	access.AddAuditCopies(batch, s.job.AuditEntry, target, parents)
}
