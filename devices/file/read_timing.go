package file

import "time"

// timing holds the times and limits of a file-read device that depend on where its folder is.
type timing struct {
	pollInterval time.Duration
	// settle is how long a file must be seen unchanged. oldMarkerSettle replaces it for a file whose
	// marker is older than its last change, and wholeBlocksSettle, unless zero, for one that may be a stalled upload.
	settle, oldMarkerSettle, wholeBlocksSettle time.Duration
	// claimFiles is the most files in one claim.
	claimFiles int
	// rechecksPerRound bounds the checks of stored files in one round, so that new files do not wait for them.
	rechecksPerRound int
}

// remoteRecheckInterval sets the average rate of checks of stored remote files. Each takes a round trip.
const remoteRecheckInterval = 100 * time.Millisecond

// uploadBlock divides the size of the blocks that SFTP clients write, and so the size of a stalled upload.
const uploadBlock = 1024

func timingOf(c ReadConfig) timing {
	t := timing{pollInterval: time.Second, settle: 5 * time.Second, claimFiles: maxClaimFiles, rechecksPerRound: 10_000}
	folder := parseLocation(c.Folder)
	if folder.isRemote() {
		t.pollInterval = 10 * time.Second
		t.claimFiles = maxRemoteClaimFiles
	}
	if folder.scheme == schemeSFTP {
		// Only time separates a stalled upload from a complete one.
		t.settle = time.Minute
	}
	if folder.scheme == schemeSFTP && c.Settle == nil {
		t.wholeBlocksSettle = time.Hour
	}
	t.oldMarkerSettle = t.settle
	if c.Poll != nil {
		t.pollInterval = *c.Poll
	}
	if c.Settle != nil {
		t.settle = *c.Settle
		// A short settle relies on the marker, so it does not apply when the marker proves nothing.
		t.oldMarkerSettle = max(t.oldMarkerSettle, t.settle)
	}
	if c.Marker != "" {
		t.settle = 0
	}
	if folder.scheme == schemeS3 {
		// The next upload with this name must get a later time, or the two could share a source id.
		t.settle = max(t.settle, time.Second)
	}
	if folder.isRemote() {
		t.rechecksPerRound = max(int(t.pollInterval/remoteRecheckInterval), 1)
	}
	return t
}
