import java.sql.*;

class Jdbc {
    public static void main(String[] arguments) throws Exception {
        String url = "jdbc:postgresql://127.0.0.1:" + arguments[0] + "/books";
        try (Connection connection = DriverManager.getConnection(url, "clerk", arguments[1])) {
            PreparedStatement insert = connection.prepareStatement("INSERT INTO ledger (id, note) VALUES (?, ?)");
            insert.setInt(1, 2);
            insert.setString(2, "M\u00fcller's");
            insert.execute();
            connection.setAutoCommit(false);
            Savepoint savepoint = connection.setSavepoint();
            try {
                insert.execute();
            } catch (SQLException error) {
                System.out.println(error.getSQLState());
                connection.rollback(savepoint);
            }
            // Often enough for COMMIT itself to be prepared.
            for (int round = 1; round <= 7; round++) {
                for (int line = 0; line < 20; line++) {
                    insert.setInt(1, 100 * round + line);
                    insert.addBatch();
                }
                insert.executeBatch();
                connection.commit();
            }
            Statement query = connection.createStatement();
            query.setFetchSize(50);
            ResultSet rows = query.executeQuery("SELECT id, note FROM ledger ORDER BY id");
            while (rows.next()) System.out.println(rows.getInt(1) + " " + rows.getString(2));
            System.out.println(connection.getMetaData().getColumns(null, "public", "ledger", "%").next());
        }
    }
}
