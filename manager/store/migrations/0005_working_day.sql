-- What a person found in the ERP afterwards, as JSON.
ALTER TABLE sessions ADD COLUMN resolution TEXT;
CREATE INDEX business_keys_by_session ON business_keys (session);
CREATE INDEX approvals_by_time ON approvals (created);

-- Page 0 is the file itself, and the others are PNG.
CREATE TABLE documents (
    session TEXT NOT NULL REFERENCES sessions (id),
    page BIGINT NOT NULL,
    base64 TEXT NOT NULL,
    PRIMARY KEY (session, page)
);

-- Accounts, and places under a profile's cap. They are free again when their session ends.
CREATE TABLE leases (
    resource TEXT PRIMARY KEY,
    session TEXT NOT NULL REFERENCES sessions (id)
);

CREATE TABLE failed_logins (
    profile TEXT NOT NULL,
    account TEXT NOT NULL,
    failures BIGINT NOT NULL,
    PRIMARY KEY (profile, account)
);

CREATE TABLE stopped_profiles (
    profile TEXT PRIMARY KEY,
    reason TEXT NOT NULL
);

CREATE TABLE presence (
    team TEXT NOT NULL,
    principal TEXT NOT NULL,
    role TEXT NOT NULL,
    profiles TEXT NOT NULL,
    approval TEXT NOT NULL,
    seen BIGINT NOT NULL,
    PRIMARY KEY (team, principal, role)
);
