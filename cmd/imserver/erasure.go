package main

import (
	"context"
	"fmt"
	"io"
	"time"

	"github.com/imserver/imserver/client"
	"github.com/imserver/imserver/timeline/clock"
)

const jobPollEvery = 200 * time.Millisecond

func eraseUser(ctx context.Context, args []string, c console) error {
	flags := newFlags("user erase")
	sure := flags.Bool("yes", false, "erase them, which cannot be undone")
	noWait := flags.Bool("no-wait", false, "print the job's ID, and leave the server to finish it")
	admin, user, err := adminCommandWithOne(flags, args, c, "give one USER")
	if err != nil {
		return err
	}
	if !*sure {
		return fmt.Errorf("erasing %s cannot be undone; add --yes to do it", plain(user))
	}
	job, err := admin.EraseUser(ctx, user)
	if err != nil {
		return err
	}
	if *noWait {
		c.printf("%s\n", job.ID)
		return nil
	}
	return followErasure(ctx, admin, job, c)
}

func followErasure(ctx context.Context, admin *client.Admin, job client.Job, c console) (err error) {
	for progress := newProgress(c); job.State == "running"; {
		progress.report("%d erased, at step %d of %d: %s %s", job.Progress.Erased, job.Progress.StepsDone+1, job.Progress.Steps, job.Progress.Step, job.Error)
		clock.Sleep(ctx, jobPollEvery)
		job, err = admin.Job(ctx, job.ID)
		if err != nil {
			return fmt.Errorf("the erasure goes on, and the same command follows it again: %w", err)
		}
	}
	if job.State != "done" {
		return fmt.Errorf("the erasure failed at its step %q, and the same command tries it again: %s", job.Progress.Step, job.Error)
	}
	c.printf("Erased %s.\n", plain(job.User))
	return nil
}

func exportUser(ctx context.Context, args []string, c console) error {
	admin, user, err := existingUser(ctx, newFlags("user export"), args, c)
	if err != nil {
		return err
	}
	lines, err := admin.ExportUser(ctx, user)
	if err != nil {
		return err
	}
	defer lines.Close()
	if _, err := io.Copy(c.out, lines); err != nil {
		return fmt.Errorf("the export is not whole: %w", err)
	}
	return nil
}
