PRAGMA application_id = 1397772100;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE entries (key TEXT PRIMARY KEY, entry TEXT NOT NULL);
INSERT INTO "entries" VALUES('7d968112f05f082f150076cf','{"cells": {"counts": 486.20000000000005, "status": "ok", "message": ""}, "units": {}, "files": [{"role": "spectrum", "path": "demo.pha", "sha256": "da74a16ee89b48a2ec7977bb266f272f2a223ee3bc0fb70db8129d0563c414d6"}, {"role": "rmf", "path": "demo.rmf", "sha256": "035a4e41e32bc369d42c4c4d51ec8651be131beb2689267d91e534182c7cd8d8"}, {"role": "arf", "path": "demo.arf", "sha256": "de2437a6deb2209a5bba53606fc8a5fe0f98905fc3f47a3cf103221abf542d91"}], "version": "0.1.0"}');
INSERT INTO "entries" VALUES('7feee53ab5231b602409f093','{"cells": {"counts": 972.4000000000001, "status": "ok", "message": ""}, "units": {}, "files": [{"role": "spectrum", "path": "demo.pha", "sha256": "da74a16ee89b48a2ec7977bb266f272f2a223ee3bc0fb70db8129d0563c414d6"}, {"role": "rmf", "path": "demo.rmf", "sha256": "035a4e41e32bc369d42c4c4d51ec8651be131beb2689267d91e534182c7cd8d8"}, {"role": "arf", "path": "demo.arf", "sha256": "de2437a6deb2209a5bba53606fc8a5fe0f98905fc3f47a3cf103221abf542d91"}], "version": "0.1.0"}');
CREATE TABLE run (settings TEXT NOT NULL, seed TEXT NOT NULL, finished INTEGER NOT NULL);
INSERT INTO "run" VALUES('{"analysis": "counts (28ba683eeef774e29895d369)", "factor": "{nH}"}','1',1);
COMMIT;
